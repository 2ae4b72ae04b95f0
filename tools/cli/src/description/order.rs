//! The order in which programs start: each after those that serve what it needs.

use super::Entry;
use super::mistake::Mistake;

/// Otherwise the file's order is kept. A program may use a service of its own, for its processes.
pub fn start_order<'a>(entries: &[Entry<'a>]) -> Result<Vec<Entry<'a>>, Mistake> {
    let mut walk = Walk { entries, path: Vec::new(), order: Vec::new() };
    entries.iter().try_for_each(|entry| walk.visit(*entry))?;
    Ok(walk.order)
}

struct Walk<'a, 'e> {
    entries: &'e [Entry<'a>],
    /// The programs that are waiting, each for the next.
    path: Vec<&'a str>,
    order: Vec<Entry<'a>>,
}

impl<'a> Walk<'a, '_> {
    fn visit(&mut self, entry: Entry<'a>) -> Result<(), Mistake> {
        if self.order.iter().any(|placed| placed.name == entry.name) {
            return Ok(());
        }
        self.path.push(entry.name.get_ref());
        for service in entry.table.needs() {
            let serves = |other: &&Entry| other.table.serves.contains(service);
            for server in self.entries.iter().filter(serves) {
                let name = server.name.get_ref();
                let is_own = server.name == entry.name;
                if is_own && entry.table.console.as_ref() != Some(service) {
                    continue;
                }
                if let Some(start) = self.path.iter().position(|waiting| waiting == name) {
                    let cycle = self.path[start..].join(" -> ");
                    let message = format!("these programs wait for each other: {cycle} -> {name}");
                    return Err(Mistake::at(service, message).advise(format!("served by {name}")));
                }
                self.visit(*server)?;
            }
        }
        self.path.pop();
        self.order.push(entry);
        Ok(())
    }
}
