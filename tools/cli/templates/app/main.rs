#![cfg_attr(guest, no_std, no_main)]

use skerry::prelude::*;

fn greeting(name: &str) -> String {
    format!("Hello, {name}, from group {}", skerry::env::group())
}

#[skerry::main]
fn main() -> Result<()> {
    let name = skerry::env::args().nth(1).unwrap_or("world".into());
    println!("{}", greeting(&name));
    Ok(())
}

#[cfg(test)]
mod tests;
