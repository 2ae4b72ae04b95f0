//! The driver: it claims the card, and serves one request at a time.

#![cfg_attr(guest, no_std, no_main)]

extern crate alloc;

mod card;

use alloc::rc::Rc;

use {{crate}}::{{{Name}}, {{Name}}Client};

use skerry::prelude::*;

/// A client's way to the one card.
struct Handle(Rc<card::Card>);

impl {{Name}} for Handle {
    fn factorial(&mut self, n: u32) -> Result<u32> {
        self.0.factorial(n)
    }

    fn store(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.store(bytes)
    }

    fn load(&mut self, len: usize) -> Result<Vec<u8>> {
        self.0.load(len)
    }
}

#[skerry::main]
fn main() -> Result<()> {
    let card = Rc::new(card::Card::open()?);
    let open = move |_client| {{Name}}Client::serve(Handle(card.clone()));
    skerry::server::listen("{{name}}", open)?;
    skerry::server::run()
}

#[cfg(test)]
mod tests;
