#![cfg_attr(guest, no_std, no_main)]

use {{crate}}::{{Name}}Client;

use skerry::prelude::*;

#[skerry::main]
fn main() -> Result<()> {
    let service = {{Name}}Client::connect("{{name}}")?;
    let name = skerry::env::args().nth(1).unwrap_or("world".into());
    println!("{}", service.greet(&name)?);
    Ok(())
}
