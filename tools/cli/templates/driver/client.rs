#![cfg_attr(guest, no_std, no_main)]

use {{crate}}::{{Name}}Client;

use skerry::prelude::*;

#[skerry::main]
fn main() -> Result<()> {
    let card = {{Name}}Client::connect("{{name}}")?;
    println!("10! = {}", card.factorial(10)?);

    let text = skerry::env::args().nth(1).unwrap_or("Hello, card".into());
    card.store(text.as_bytes())?;
    println!("Back from the card: {}", String::from_utf8_lossy(&card.load(text.len())?));
    Ok(())
}
