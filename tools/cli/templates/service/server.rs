#![cfg_attr(guest, no_std, no_main)]

use {{crate}}::{{{Name}}, {{Name}}Client};

use skerry::prelude::*;

/// What the service keeps for one client.
struct Visitor {
    calls: u64,
}

impl {{Name}} for Visitor {
    fn greet(&mut self, name: &str) -> Result<String> {
        self.calls += 1;
        Ok(format!("Hello, {name}, from group {} (call {})", skerry::env::group(), self.calls))
    }
}

#[skerry::main]
fn main() -> Result<()> {
    let open = |_client| {{Name}}Client::serve(Visitor { calls: 0 });
    skerry::server::listen("{{name}}", open)?;
    skerry::server::run()
}

#[cfg(test)]
mod tests;
