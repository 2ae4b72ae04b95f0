//! Edits of TOML files that keep their comments, their layout and their line ends.

use anyhow::{Context, Result};
use toml_edit::{Array, DocumentMut, InlineTable, Item, TableLike, Value};

use super::name::Name;

/// Appends a service's `table` to a system file, and lets the main program use the service.
pub fn add_service(system: &str, name: &Name, table: &str) -> Result<String> {
    edit(system, table, |document| {
        let programs = document.get_mut("program")?.as_table_like_mut()?;
        let is_main = |it: &&mut Item| it.get("main").and_then(Item::as_bool) == Some(true);
        let main = programs.iter_mut().map(|(_, program)| program).find(is_main)?;
        let uses = array(main.as_table_like_mut()?, "uses")?;
        insert(uses, uses.len(), name.as_str());
        Some(())
    })
    .context("cannot edit the system file")
}

/// Adds a folder to a workspace, in order. A `library` becomes one of its dependencies.
pub fn add_member(manifest: &str, folder: &str, library: Option<&Name>) -> Result<String> {
    let manifest = edit(manifest, "", |document| {
        let members = array(document.get_mut("workspace")?.as_table_like_mut()?, "members")?;
        let before = members.iter().take_while(|member| member.as_str() < Some(folder)).count();
        insert(members, before, folder);
        Some(())
    });
    let manifest = manifest.context("cannot add a member to the workspace in Cargo.toml")?;
    library.map_or(Ok(manifest.clone()), |name| add_dependency(&manifest, name, folder))
}

pub fn add_dependency(manifest: &str, name: &Name, folder: &str) -> Result<String> {
    edit(manifest, "", |document| {
        let dependencies = document.get_mut("workspace")?.get_mut("dependencies")?;
        let path = InlineTable::from_iter([("path", folder)]);
        let replaced = dependencies.as_table_like_mut()?.insert(name.as_str(), path.into());
        replaced.is_none().then_some(())
    })
    .with_context(|| format!("cannot add `{name}` to [workspace.dependencies] in Cargo.toml"))
}

/// The packages of a lock file, which cargo writes with one key on each line.
pub fn locked(lock: &str) -> impl Iterator<Item = &str> {
    lock.lines().filter_map(|line| line.strip_prefix("name = \"")?.strip_suffix('"'))
}

fn edit(
    text: &str,
    appended: &str,
    change: impl FnOnce(&mut DocumentMut) -> Option<()>,
) -> Result<String> {
    let body = text.trim_start_matches('\u{feff}');
    let mut document: DocumentMut = body.parse()?;
    change(&mut document).context("it does not have the expected tables")?;
    let mut edited = document.to_string().replace("\r\n", "\n");
    if !edited.ends_with('\n') {
        edited.push('\n');
    }
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    Ok(text[..text.len() - body.len()].to_owned() + &(edited + appended).replace('\n', line_end))
}

fn array<'a>(table: &'a mut dyn TableLike, key: &str) -> Option<&'a mut Array> {
    table.entry(key).or_insert(Array::new().into()).as_array_mut()
}

/// In an array with a line for each value, the new one gets a line too.
fn insert(array: &mut Array, position: usize, text: &str) {
    let prefix = |value: &Value| value.decor().prefix()?.as_str().map(String::from);
    let indent = array.iter().filter_map(prefix).find_map(|it| Some(it[it.rfind('\n')?..].into()));
    let mut lead: String = indent.unwrap_or_else(|| if position == 0 { "" } else { " " }.into());
    // A comment at the end of the line before is kept with what follows it.
    let following = array.get(position).map_or(array.trailing().as_str().map(String::from), prefix);
    if let Some((comment, rest)) = following.as_ref().and_then(|it| it.split_once('\n')) {
        lead.insert_str(0, comment);
        match array.get_mut(position) {
            Some(next) => next.decor_mut().set_prefix(format!("\n{rest}")),
            None => array.set_trailing(format!("\n{rest}")),
        }
    } else if let Some(next) = array.get_mut(position) {
        next.decor_mut().set_prefix(" ");
    }
    array.insert_formatted(position, Value::from(text).decorated(lead, ""));
}
