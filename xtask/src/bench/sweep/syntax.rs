//! The keys and values of a sweep file. Whatever a later check may point at keeps its span.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use skerry_cli::{Mistake, Size, suggest};
use toml::Spanned;

use super::value::Value;

pub type Name = Spanned<String>;
pub type Checked<T> = Result<T, Mistake>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SweepFile {
    pub system: Option<Name>,
    #[serde(default)]
    pub add: Vec<Name>,
    #[serde(default)]
    pub debian: Vec<Name>,
    pub timeout: Option<NonZeroU32>,
    #[serde(default)]
    pub program: Table<ProgramTable>,
    #[serde(default)]
    pub axes: Table<Spanned<Node>>,
    pub quick: Option<Table<Spanned<Node>>>,
    #[serde(default)]
    pub figure: Table<FigureTable>,
    #[serde(default)]
    pub plot: Table<PlotTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, as in [program.NAME]")]
pub struct ProgramTable {
    pub binary: Option<Name>,
    pub linux: Option<Name>,
    #[serde(default)]
    pub args: Vec<Name>,
    pub setup: Option<Name>,
    pub check: Option<Name>,
    pub input: Option<Name>,
    pub reserve: Option<Spanned<Size>>,
}

impl ProgramTable {
    /// The options that it gives to the program that starts its instances.
    pub fn starter_options(&self) -> impl Iterator<Item = (&str, &Name)> {
        let options =
            [("--setup", &self.setup), ("--check", &self.check), ("--input", &self.input)];
        options.into_iter().filter_map(|(option, text)| Some((option, text.as_ref()?)))
    }

    /// Every text of it that may name parameters.
    pub fn templates(&self) -> impl Iterator<Item = &Name> {
        self.args.iter().chain(self.starter_options().map(|(_, text)| text))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, as in [figure.NAME]")]
pub struct FigureTable {
    pub combine: Combine,
    pub by: Vec<Name>,
}

/// What becomes of a figure that one run prints several times.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Combine {
    #[default]
    Mean,
    Sum,
    Max,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, as in [plot.NAME]")]
pub struct PlotTable {
    pub title: Option<String>,
    pub x: Name,
    pub y: Spanned<Node>,
    pub x_label: Option<String>,
    pub y_label: Option<String>,
    #[serde(default)]
    pub log: Vec<Direction>,
    #[serde(default, rename = "where")]
    pub only: Table<Spanned<Node>>,
    #[serde(default)]
    pub reference: Table<Vec<Spanned<Node>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    X,
    Y,
}

/// A table's entries in the order of the file.
#[derive(Clone)]
pub struct Table<T>(pub Vec<(Name, T)>);

impl<T> Table<T> {
    pub fn get(&self, name: &str) -> Option<&T> {
        self.0.iter().find(|(key, _)| key.get_ref() == name).map(|(_, value)| value)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().map(|(name, _)| name.get_ref().as_str())
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Table<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut entries = Vec::from_iter(BTreeMap::<Name, T>::deserialize(deserializer)?);
        entries.sort_by_key(|(name, _)| name.span().start);
        Ok(Self(entries))
    }
}

impl Table<Spanned<Node>> {
    /// Its entries, with those of a table `cost` among them as `cost.NAME`.
    pub fn flattened(&self) -> Vec<(Name, &Spanned<Node>)> {
        let mut entries = Vec::new();
        for (name, node) in &self.0 {
            match node.get_ref() {
                Node::Table(costs) if name.get_ref() == "cost" => {
                    let dotted = |cost: &Name| Spanned::new(cost.span(), format!("cost.{cost}"));
                    entries.extend(costs.0.iter().map(|(cost, node)| (dotted(cost), node)));
                }
                _ => entries.push((name.clone(), node)),
            }
        }
        entries
    }
}

/// A value whose shape tells what it means.
#[derive(Clone)]
pub enum Node {
    Value(Value),
    List(Vec<Spanned<Node>>),
    Table(Table<Spanned<Node>>),
}

pub fn single(node: &Spanned<Node>) -> Checked<Spanned<Value>> {
    match node.get_ref() {
        Node::Value(value) => Ok(Spanned::new(node.span(), value.clone())),
        _ => Err(Mistake::at(node, "expected one number or string")),
    }
}

pub fn one_or_more(node: &Spanned<Node>) -> Checked<Vec<Spanned<Value>>> {
    match node.get_ref() {
        Node::List(list) if list.is_empty() => Err(Mistake::at(node, "this list is empty")),
        Node::List(list) => list.iter().map(single).collect(),
        _ => Ok(vec![single(node)?]),
    }
}

/// Checks that `name` is one of `choices`, each of which is a `kind`.
pub fn among<'a>(
    name: &Spanned<impl fmt::Display>,
    kind: &str,
    choices: impl IntoIterator<Item = &'a str, IntoIter: Clone>,
) -> Checked<()> {
    let (wanted, choices) = (name.get_ref().to_string(), choices.into_iter());
    if choices.clone().any(|choice| choice == wanted) {
        return Ok(());
    }
    Err(Mistake::at(name, format!("there is no {kind} `{wanted}`"))
        .advise(suggest(&wanted, choices)))
}

/// Checks a name that goes into file names, placeholders or the lines that programs print.
pub fn plain(name: &Name) -> Checked<&str> {
    let text = name.get_ref();
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    if is_plain && (1..=64).contains(&text.len()) {
        return Ok(text);
    }
    Err(Mistake::at(name, format!("{text:?} cannot be a name"))
        .advise("use 1 to 64 bytes of letters, digits, `-` and `_`"))
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string, a list, a table, or a number that fits in 64 bits")
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(Node::Value(Value::new(value)))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Ok(Node::Value(Value::new(value)))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(Node::Value(Value::new(value)))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Ok(Node::Value(Value::new(value)))
    }

    fn visit_str<E>(self, value: &str) -> Result<Node, E> {
        Ok(Node::Value(Value::new(value)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Node, A::Error> {
        Vec::deserialize(serde::de::value::SeqAccessDeserializer::new(list)).map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Node, A::Error> {
        Table::deserialize(serde::de::value::MapAccessDeserializer::new(table)).map(Node::Table)
    }
}
