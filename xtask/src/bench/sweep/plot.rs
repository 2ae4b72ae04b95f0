//! A `[plot.NAME]`: which results it shows, and how they fall into series.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use skerry_cli::Mistake;
use toml::Spanned;

use super::axes::Axes;
use super::figures::Figures;
use super::results::{Row, Spread};
use super::syntax::{Checked, Direction, Name, Node, PlotTable, among, one_or_more, plain};
use super::value::Value;

pub struct Plot {
    pub name: String,
    pub title: Option<String>,
    pub x_label: String,
    pub y_label: String,
    pub log: Vec<Direction>,
    /// The parameter or label that a series runs along.
    pub along: String,
    pub figures: Vec<String>,
    pub references: Vec<Series>,
    /// The figure that gives a mark its `x`, if `along` does not.
    x_figure: Option<String>,
    only: Vec<(String, Vec<Value>)>,
    /// The parameters and labels that tell one series from another.
    apart: Vec<String>,
}

pub struct Series {
    pub name: String,
    pub marks: Vec<Mark>,
}

pub struct Mark {
    pub along: Value,
    pub x: Value,
    pub y: Spread,
}

impl Plot {
    /// `axes` may be those of the quick variant, which need not have the values of `where`.
    pub fn new(
        name: &Name,
        table: &PlotTable,
        axes: &Axes,
        all_axes: &Axes,
        figures: &Figures,
    ) -> Checked<Self> {
        let shown = one_or_more(&table.y)?;
        shown.iter().try_for_each(|figure| among(figure, "figure", figures.names()))?;
        let shown = IndexSet::<_>::from_iter(shown.iter().map(ToString::to_string));
        let labels = IndexSet::<_>::from_iter(shown.iter().flat_map(|it| &figures.0[it].by));
        let keys = axes.parameters().filter(|&name| name != "seed");
        let keys = keys.chain(labels.iter().map(|label| label.as_str()));

        let x = table.x.get_ref();
        let built_in = figures.0.iter().filter(|(_, figure)| figure.caption.is_some());
        among(&table.x, "axis or label", keys.clone().chain(built_in.map(|it| it.0.as_str())))?;
        let x_figure = keys.clone().all(|key| key != x).then(|| x.clone());
        let along = if x_figure.is_some() { "instances" } else { x };
        let lacks_x = |figure: &&String| labels.contains(x) && !figures.0[*figure].by.contains(x);
        if let Some(figure) = shown.iter().find(lacks_x) {
            return Err(Mistake::at(&table.x, format!("the figure `{figure}` has no such label")));
        }
        let is_log = |direction| table.log.contains(&direction);
        let mut steps = axes.of(x).into_iter().flat_map(|axis| axis.values(x));
        if let Some(value) = steps.find(|value| is_log(Direction::X) && !is_positive(value)) {
            return Err(Mistake::at(&table.x, format!("a log axis has no place for `{value}`")));
        }

        let mut only = Vec::new();
        for (key, node) in table.only.flattened() {
            among(&key, "axis or label", keys.clone())?;
            let values = one_or_more(node)?;
            if let Some(axis) = all_axes.of(key.get_ref()) {
                let known = IndexSet::<_>::from_iter(axis.values(key.get_ref()).map(Value::text));
                let kind = format!("`{key}` with the value");
                values.iter().try_for_each(|value| among(value, &kind, known.iter().copied()))?;
            }
            only.push((key.into_inner(), values.into_iter().map(Spanned::into_inner).collect()));
        }

        let reference = |(name, pairs): &(Name, Vec<_>)| {
            let marks = pairs.iter().map(|pair| reference(pair, &table.log));
            Ok(Series { name: name.to_string(), marks: marks.collect::<Checked<_>>()? })
        };
        let caption = |name: &str| match figures.0.get(name).and_then(|figure| figure.caption) {
            Some(caption) => caption.to_owned(),
            None => in_words(name),
        };
        let captions = match shown.len() {
            1 => caption(&shown[0]),
            _ => in_words(&Vec::from_iter(shown.iter().cloned()).join(", ")),
        };
        let labels = labels.iter().filter(|label| **label != along).map(|label| label.to_string());
        Ok(Self {
            name: plain(name)?.into(),
            title: table.title.clone(),
            x_label: table.x_label.clone().unwrap_or(caption(x)),
            y_label: table.y_label.clone().unwrap_or(captions),
            log: table.log.clone(),
            references: table.reference.0.iter().map(reference).collect::<Checked<_>>()?,
            apart: parameters_apart(axes, along).into_iter().chain(labels).collect(),
            along: along.into(),
            figures: shown.iter().cloned().collect(),
            x_figure,
            only,
        })
    }

    pub fn x_is_along(&self) -> bool {
        self.x_figure.is_none()
    }

    /// The rows that it shows.
    pub fn select<'a>(&self, rows: &'a [Row<'a>]) -> Vec<&'a Row<'a>> {
        let passes = |row: &Row, (key, values): &(String, Vec<Value>)| {
            row.get(key).is_none_or(|found| values.iter().any(|value| value.matches(found)))
        };
        let rows = rows.iter().filter(|row| self.figures.contains(&row.figure));
        rows.filter(|row| self.only.iter().all(|filter| passes(row, filter))).collect()
    }

    /// Its series, and whether they differ in nothing but the program.
    pub fn series(&self, rows: &[Row]) -> (Vec<Series>, bool) {
        let shown = self.select(rows);
        let varies = |key: &&String| shown.iter().any(|row| row.get(key) != shown[0].get(key));
        let varying = Vec::from_iter(self.apart.iter().filter(varies));
        let mut series = IndexMap::<_, Vec<Mark>>::new();
        for row in &shown {
            let phrases = varying.iter().filter_map(|key| match row.get(key)? {
                value if value.number().is_some() => Some(value.phrase(key)),
                value => Some(value.to_string()),
            });
            let is_named = self.figures.len() > 1 || varying.is_empty();
            let figure = is_named.then(|| row.figure.replace('_', " "));
            let name = Vec::from_iter(phrases.chain(figure));
            series.entry(name).or_default().extend(self.mark(row, rows));
        }
        let named = |(name, marks): (Vec<String>, _)| Series { name: name.join(", "), marks };
        (series.into_iter().map(named).collect(), varying == ["program"] && self.figures.len() == 1)
    }

    fn mark(&self, row: &Row, rows: &[Row]) -> Option<Mark> {
        let along = row.get(&self.along)?.clone();
        let x = match &self.x_figure {
            None => along.clone(),
            Some(figure) => {
                let is_it = |it: &&Row| std::ptr::eq(it.point, row.point) && it.figure == *figure;
                Value::new(rows.iter().find(is_it)?.spread().mean)
            }
        };
        Some(Mark { along, x, y: row.spread() })
    }
}

/// Each other axis makes series. What moves with `along` does so only if `along` alone does not
/// tell the steps of its axis apart.
fn parameters_apart(axes: &Axes, along: &str) -> Vec<String> {
    let mut apart = Vec::new();
    for axis in axes.0.iter().filter(|axis| axis.name.get_ref() != "seed") {
        let distinct = HashSet::<_>::from_iter(axis.values(along)).len();
        if distinct == 0 {
            apart.push(axis.name.to_string());
        } else if distinct < axis.steps.len() {
            // The size of the machine follows from the rest.
            let others = axis.parameters().skip(1).map(ToString::to_string);
            apart.extend(others.filter(|name| ![along, "mem", "pes"].contains(&&**name)));
        }
    }
    apart
}

fn reference(pair: &Spanned<Node>, log: &[Direction]) -> Checked<Mark> {
    let values = one_or_more(pair)?;
    let [x, y] = &values[..] else {
        return Err(Mistake::at(pair, "expected a pair, as in [[512, 78]]"));
    };
    let number = y.get_ref().number().ok_or(Mistake::at(y, "expected a number"))?;
    for (direction, value) in [(Direction::X, x), (Direction::Y, y)] {
        if log.contains(&direction) && !is_positive(value.get_ref()) {
            return Err(Mistake::at(value, "a log axis has no place for this"));
        }
    }
    let (x, y) = (x.get_ref(), Spread { mean: number, min: number, max: number });
    Ok(Mark { along: x.clone(), x: x.clone(), y })
}

/// "hit_rate" as "Hit rate".
fn in_words(name: &str) -> String {
    let (first, rest) = name.split_at(name.ceil_char_boundary(1));
    first.to_uppercase() + &rest.replace('_', " ")
}

fn is_positive(value: &Value) -> bool {
    value.number().is_some_and(|number| number > 0.0)
}
