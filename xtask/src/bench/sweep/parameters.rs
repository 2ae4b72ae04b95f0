//! The parameters that mean something to the sweep itself, and the checks on all of them.

use std::num::NonZeroU16;

use skerry_abi::cost::Costs;
use skerry_cli::{CostSetting, Mistake, ShapeRequest, Size, suggest};
use toml::Spanned;

use super::axes::{Axes, Axis, Setting};
use super::syntax::{Checked, SweepFile, among};
use super::template::Template;
use super::value::Value;

const BUILT_IN: [&str; 7] = ["program", "kernels", "services", "instances", "seed", "pes", "mem"];

/// What one point sets of the built-in parameters.
#[derive(Clone, Default)]
pub struct Parameters {
    pub kernels: Option<usize>,
    pub services: Option<usize>,
    pub instances: Option<usize>,
    pub pes: Option<usize>,
    pub mem: Option<Size>,
    pub costs: Costs,
}

impl Parameters {
    pub fn of<'a>(settings: impl IntoIterator<Item = &'a Setting>) -> Checked<Self> {
        let mut parameters = Self::default();
        for Setting { name, value } in settings {
            let (key, text) = (name.get_ref().as_str(), value.get_ref().text());
            let wrong =
                |cause: &str| Mistake::at(value, format!("`{key}` cannot be {value}: {cause}"));
            let count = || match text.parse::<NonZeroU16>() {
                Ok(count) => Ok(Some(count.get().into())),
                Err(_) => {
                    Err(wrong("expected a whole number from 1, which a machine has room for"))
                }
            };
            if matches!(key, "kernels" | "pes") {
                let machine = toml::Table::from_iter([(key.into(), text.into())]);
                machine.try_into::<ShapeRequest>().map_err(|error| wrong(error.message()))?;
            }
            match key {
                "kernels" => parameters.kernels = count()?,
                "services" => parameters.services = count()?,
                "instances" => parameters.instances = count()?,
                "pes" => parameters.pes = count()?,
                "mem" => parameters.mem = Some(text.parse().map_err(|it: String| wrong(&it))?),
                _ => {}
            }
            if let Some(cost) = key.strip_prefix("cost.") {
                let setting = format!("{cost}={text}").parse::<CostSetting>();
                let setting = setting.map_err(|error| Mistake::at(name, error.to_string()))?;
                parameters.costs[setting.cost] = setting.value;
            }
        }
        Ok(parameters)
    }
}

/// The file's axes, or those of its quick variant, with the programs as one of them.
pub fn axes(file: &SweepFile, quick: bool) -> Checked<Axes> {
    let mut axes = Axes(Vec::new()).with(&file.axes)?;
    if let Some(table) = file.quick.as_ref().filter(|_| quick) {
        axes = axes.with(table)?;
    }
    if let (None, Some((first, _))) = (axes.of("program"), file.program.0.first()) {
        let names = file.program.0.iter().map(|(it, _)| Spanned::new(it.span(), Value::new(it)));
        axes.0.insert(0, Axis::of(Spanned::new(first.span(), "program".into()), names));
    }
    axes.check()?;
    for axis in &axes.0 {
        check_axis(axis, file)?;
    }
    check_templates(&axes, file, quick)?;
    Ok(axes)
}

fn is_built_in(name: &str) -> bool {
    BUILT_IN.contains(&name) || name.starts_with("cost.")
}

fn check_axis(axis: &Axis, file: &SweepFile) -> Checked<()> {
    if axis.is_joint() && is_built_in(axis.name.get_ref()) {
        let message = format!("`{}` takes numbers or strings, not tables", axis.name);
        return Err(Mistake::at(&axis.name, message).advise("give this list a name of your own"));
    }
    for Setting { name, value } in axis.steps.iter().flatten() {
        match name.get_ref().as_str() {
            "program" => among(value, "program", file.program.names())?,
            "seed" if axis.is_joint() => {
                return Err(Mistake::at(name, "`seed` has to be an axis of its own"));
            }
            "seed" if value.get_ref().text().parse::<u64>().is_err() => {
                return Err(Mistake::at(value, "a seed is a whole number from 0"));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Every placeholder has a parameter, and each of the user's parameters has a placeholder.
fn check_templates(axes: &Axes, file: &SweepFile, quick: bool) -> Checked<()> {
    let mut used = Vec::new();
    for text in file.program.0.iter().flat_map(|(_, program)| program.templates()) {
        used.extend(Template::parse(text)?.parameters().map(|name| (name, text)));
    }
    let own = axes.0.iter().flat_map(|axis| axis.parameters().skip(axis.is_joint().into()));
    let mut own = own.filter(|name| !is_built_in(name.get_ref()));
    let unused = own.find(|name| used.iter().all(|(used, _)| used != name.get_ref()));

    if let Some((name, text)) = used.iter().find(|(name, _)| axes.of(name).is_none()) {
        let variant = if quick { " under [quick]" } else { "" };
        let advice = format!("{}\n{}", suggest(name, axes.parameters()), Template::BRACES);
        return Err(Mistake::at(text, format!("no axis sets `{name}`{variant}")).advise(advice));
    }
    unused.map_or(Ok(()), |name| {
        let message = format!("`{name}` is not built in, and no argument has `{{{name}}}`");
        let choices = BUILT_IN.into_iter().chain(["cost.NAME"]);
        Err(Mistake::at(name, message).advise(suggest(name.get_ref(), choices)))
    })
}
