//! The axes of a sweep. Its points are every way to take one step from each.

use std::iter;

use skerry_cli::Mistake;
use toml::Spanned;

use super::syntax::{Checked, Name, Node, Table, among, plain, single};
use super::value::Value;

/// The most combinations that a file may have.
const MAX_POINTS: usize = 10_000;

/// One parameter with one value.
#[derive(Clone)]
pub struct Setting {
    pub name: Name,
    pub value: Spanned<Value>,
}

#[derive(Clone)]
pub struct Axis {
    pub name: Name,
    /// Each step sets the same parameters: first the axis's own, then any that move with it.
    pub steps: Vec<Vec<Setting>>,
}

impl Axis {
    /// Reads a value, a range, a list of values, or a list of tables.
    fn read(name: Name, node: &Spanned<Node>) -> Checked<Self> {
        let steps = match node.get_ref() {
            Node::Value(_) => return Ok(Self::of(name, [single(node)?])),
            Node::Table(table) => return Ok(Self::of(name, range(node, table)?)),
            Node::List(list) if list.is_empty() => {
                return Err(Mistake::at(node, "an axis needs at least one value"));
            }
            Node::List(list) => list.iter().map(|node| step(&name, node)),
        };
        let axis = Self { steps: steps.collect::<Checked<_>>()?, name };
        axis.check_steps()?;
        Ok(axis)
    }

    pub fn of(name: Name, values: impl IntoIterator<Item = Spanned<Value>>) -> Self {
        let steps = values.into_iter().map(|value| vec![Setting { name: name.clone(), value }]);
        Self { steps: steps.collect(), name }
    }

    fn check_steps(&self) -> Checked<()> {
        let keys = |step: &[Setting]| {
            let mut keys = Vec::from_iter(step[1..].iter().map(|it| it.name.get_ref().clone()));
            keys.sort();
            keys
        };
        let mut seen = std::collections::HashSet::new();
        for step in &self.steps {
            let own = &step[0].value;
            if keys(step) != keys(&self.steps[0]) {
                return Err(Mistake::at(
                    own,
                    "this sets other parameters than the first of its list",
                )
                .advise("give each table of the list the same keys"));
            } else if !seen.insert(own.get_ref()) {
                return Err(Mistake::at(own, format!("`{own}` is in this list twice")));
            }
        }
        Ok(())
    }

    /// Whether it is a list of tables, whose own value only names the others.
    pub fn is_joint(&self) -> bool {
        self.steps[0].len() > 1
    }

    pub fn parameters(&self) -> impl Iterator<Item = &Name> + Clone {
        self.steps[0].iter().map(|setting| &setting.name)
    }

    pub fn values<'a>(&'a self, parameter: &'a str) -> impl Iterator<Item = &'a Value> + Clone {
        let settings = self.steps.iter().flatten();
        settings.filter(move |it| it.name.get_ref() == parameter).map(|it| it.value.get_ref())
    }
}

fn step(axis: &Name, node: &Spanned<Node>) -> Checked<Vec<Setting>> {
    let own = |value| Setting { name: axis.clone(), value };
    let Node::Table(table) = node.get_ref() else { return Ok(vec![own(single(node)?)]) };
    let mut members = Vec::new();
    for (name, node) in table.flattened().into_iter().filter(|(key, _)| key.get_ref() != "name") {
        members.push(Setting { name, value: single(node)? });
    }
    if members.is_empty() {
        return Err(Mistake::at(node, "this table sets no parameter"));
    }
    let phrases = members.iter().map(|it| it.value.get_ref().phrase(it.name.get_ref()));
    let unnamed = Spanned::new(node.span(), Value::new(Vec::from_iter(phrases).join(", ")));
    let label = table.get("name").map_or(Ok(unnamed), single)?;
    Ok(iter::once(own(label)).chain(members).collect())
}

fn range(node: &Spanned<Node>, table: &Table<Spanned<Node>>) -> Checked<Vec<Spanned<Value>>> {
    for (key, _) in &table.0 {
        among(key, "range key", ["from", "to", "step", "times"])?;
    }
    let whole = |key, least: u64| {
        let Some(value) = table.get(key).map(single).transpose()? else { return Ok(None) };
        let number = value.get_ref().text().parse().ok().filter(|&number| number >= least);
        number.map(Some).ok_or(Mistake::at(&value, format!("expected a whole number from {least}")))
    };
    let times = whole("times", 2)?;
    let Some(from) = whole("from", times.map_or(0, |_| 1))? else {
        return Err(Mistake::at(node, "a range needs `from`"));
    };
    let to = whole("to", from)?.ok_or(Mistake::at(node, "a range needs `to`"))?;
    let (factor, step) = match (times, whole("step", 1)?) {
        (Some(_), Some(_)) => {
            return Err(Mistake::at(node, "a range has `step` or `times`, not both"));
        }
        (Some(times), None) => (times, 0),
        (None, step) => (1, step.unwrap_or(1)),
    };
    let numbers = iter::successors(Some(from), |last| last.checked_mul(factor)?.checked_add(step));
    // One more than a file may have is enough for it to be refused.
    let numbers = numbers.take_while(|&number| number <= to).take(MAX_POINTS + 1);
    Ok(numbers.map(|number| Spanned::new(node.span(), Value::new(number))).collect())
}

#[derive(Clone)]
pub struct Axes(pub Vec<Axis>);

impl Axes {
    /// The axes of `table`, each in the place of the one with its name, or else after the others.
    pub fn with(mut self, table: &Table<Spanned<Node>>) -> Checked<Self> {
        for (name, node) in table.flattened() {
            let axis = Axis::read(name, node)?;
            match self.0.iter_mut().find(|old| old.name == axis.name) {
                Some(old) => *old = axis,
                None => self.0.push(axis),
            }
        }
        Ok(self)
    }

    pub fn check(&self) -> Checked<()> {
        let (mut points, mut seen) = (1, Vec::new());
        for axis in &self.0 {
            points *= axis.steps.len();
            if points > MAX_POINTS {
                let message = format!("with this axis the sweep has over {MAX_POINTS} points");
                return Err(Mistake::at(&axis.name, message));
            }
            for name in axis.parameters() {
                if !name.get_ref().starts_with("cost.") {
                    plain(name)?;
                }
                if seen.contains(&name) {
                    return Err(Mistake::at(name, format!("`{name}` is set twice")));
                }
                seen.push(name);
            }
        }
        Ok(())
    }

    pub fn parameters(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().flat_map(Axis::parameters).map(|name| name.get_ref().as_str())
    }

    /// The axis that sets this parameter.
    pub fn of(&self, parameter: &str) -> Option<&Axis> {
        self.0.iter().find(|axis| axis.parameters().any(|name| name.get_ref() == parameter))
    }

    /// The last axis changes fastest.
    pub fn combinations(&self) -> Vec<Vec<&Setting>> {
        self.0.iter().fold(vec![Vec::new()], |combinations, axis| {
            let extend = |start: Vec<_>| {
                axis.steps.iter().map(move |step| start.iter().copied().chain(step).collect())
            };
            combinations.into_iter().flat_map(extend).collect()
        })
    }
}
