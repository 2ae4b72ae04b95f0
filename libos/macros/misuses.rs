//! Mistakes that users make with the macros. `cargo xtask test kit` compiles this file.
//!
//! A line with `//~ WORDS` must get an error that has those words, and no other line may get one.

use skerry::cap::MemCap;
use skerry::prelude::*;

#[skerry::protocol]
struct NotATrait; //~ goes on a trait

#[skerry::protocol(name = "x")] //~ takes no arguments
trait WithArguments {}

#[skerry::protocol]
trait Generic<T> {} //~ cannot be generic

#[skerry::protocol]
unsafe trait Unsafe {} //~ cannot be unsafe

#[skerry::protocol]
trait Bounded: Send {} //~ which is a protocol too

#[skerry::protocol]
trait TwoBases: Sound + Methods {} //~ only one trait

#[skerry::protocol]
trait Methods {
    const LIMIT: u8; //~ only methods
    type Item; //~ only methods
    fn no_result(&self) -> u64; //~ returns `Result<T>`
    fn no_return(&self); //~ add `-> Result<()>`
    fn own_error(&self) -> Result<u8, Plain>; //~ `Result<Result<T, E>>`
    fn borrowed(&self) -> Result<Option<&str>>; //~ return an owned value
    fn no_self(key: u8) -> Result<()>; //~ takes `&mut self`
    fn consumed(self) -> Result<()>; //~ takes `&mut self`
    fn boxed(self: Box<Self>) -> Result<()>; //~ takes `&mut self`
    fn generic<T>(&self, key: T) -> Result<()>; //~ cannot be generic
    async fn later(&self) -> Result<()>; //~ `server::defer`
    unsafe fn risky(&self) -> Result<()>; //~ cannot be unsafe
    fn fill(&self, buffer: &mut [u8]) -> Result<()>; //~ lend a `MemCap`
    fn keep(&self, text: &'static str) -> Result<()>; //~ leave out `'static`
    fn any(&self, text: impl AsRef<str>) -> Result<()>; //~ `impl` cannot cross
    fn callback(&self, done: Box<dyn Fn()>) -> Result<()>; //~ `dyn` cannot cross
    fn child(&self) -> Result<Box<Self>>; //~ its protocol's client
    fn unnamed(&self, _: u8) -> Result<()>; //~ a plain name
    fn connect(&self) -> Result<()>; //~ already has a `connect`
    fn sound(&self) -> Result<()>;
}

#[skerry::protocol]
trait Twice {
    fn get(&self) -> Result<()>;
    fn get(&self, key: u8) -> Result<()>; //~ same number as `get`
}

struct Plain;

#[skerry::protocol]
trait Types {
    fn argument(&self, value: Plain) -> Result<()>; //~ `#[derive(serde::Serialize)]`
    fn lent(&self, values: &[Plain]) -> Result<()>; //~ `#[derive(serde::Deserialize)]`
    fn result(&self) -> Result<Plain>; //~ `#[derive(serde::Serialize)]`
    fn nested(&self, memory: Option<&MemCap>) -> Result<()>; //~ Deserialize
    fn other_result(&self) -> std::io::Result<u8>; //~ mismatched types
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Page(MemCap);

/// None of this is a mistake.
#[skerry::protocol]
trait Sound {
    fn r#type(&self, request: Option<&str>, names: &[&str]) -> Result<Result<Page, u8>>;
    #[cfg(any())]
    fn absent(&self, value: Missing) -> Result<()>;
}

/// A mistake in one method leaves the others usable.
fn calls(client: &MethodsClient) -> Result<()> {
    client.sound()
}

#[skerry::main]
async fn main(count: u8) {} //~ takes no arguments, and is not async
