//! What a protocol cannot have, each with an error at the user's own words.
//!
//! `misuses.rs`, next to the manifest, has a case of each for `cargo xtask test kit`.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{
    Error, GenericArgument, Item, ItemTrait, Path, PathArguments, Result, ReturnType, Signature,
    Type, TypeParamBound,
};

/// The methods that the macro adds to a protocol or to its client.
const ADDED_METHODS: [&str; 5] = ["connect", "dispatch_request", "serve", "session", "start"];
const USUAL_SUPERTRAITS: [&str; 8] =
    ["Clone", "Copy", "Debug", "Default", "Display", "Send", "Sized", "Sync"];

fn refuse<T>(written: impl ToTokens, message: &str) -> Result<T> {
    Err(Error::new_spanned(written, message))
}

/// The error, if an attribute was given arguments.
pub fn arguments(given: TokenStream) -> Option<TokenStream> {
    let error = Error::new_spanned(&given, "this attribute takes no arguments");
    (!given.is_empty()).then(|| error.into_compile_error())
}

/// The item as it was, after its error.
pub fn not_a_trait(item: &Item) -> TokenStream {
    let message = "`#[skerry::protocol]` goes on a trait; a server implements that as usual";
    TokenStream::from_iter([
        Error::new_spanned(item, message).into_compile_error(),
        item.to_token_stream(),
    ])
}

pub fn check_main(signature: &Signature) -> Result<()> {
    if signature.asyncness.is_some() || !signature.inputs.is_empty() {
        return refuse(signature, "`main` takes no arguments, and is not async; see `env::args`");
    }
    Ok(())
}

/// Checks what comes before a trait's methods, and returns the protocol that it extends.
pub fn base_protocol(declaration: &ItemTrait) -> Result<Option<Path>> {
    let (generics, supertraits) = (&declaration.generics, &declaration.supertraits);
    if !generics.params.is_empty() {
        return refuse(generics, "a protocol cannot be generic");
    }
    if let Some(keyword) = declaration.unsafety {
        return refuse(keyword, "a protocol cannot be unsafe");
    }
    let is_usual = |path: &Path| {
        path.segments.last().is_some_and(|it| USUAL_SUPERTRAITS.iter().any(|name| it.ident == name))
    };
    match (supertraits.first(), supertraits.len()) {
        (None, _) => Ok(None),
        (Some(TypeParamBound::Trait(base)), 1) if !is_usual(&base.path) => {
            Ok(Some(base.path.clone()))
        }
        _ => refuse(supertraits, "a protocol can extend only one trait, which is a protocol too"),
    }
}

pub fn check_signature(signature: &Signature) -> Result<()> {
    let name = &signature.ident;
    if let Some(keyword) = signature.asyncness {
        return refuse(
            keyword,
            "a protocol method cannot be async; a server answers later with `server::defer`, \
             and a client calls without waiting through `start()`",
        );
    }
    if let Some(keyword) = signature.unsafety {
        return refuse(keyword, "a protocol method cannot be unsafe");
    }
    if !signature.generics.params.is_empty() {
        return refuse(&signature.generics, "a protocol method cannot be generic");
    }
    if let Some(clause) = &signature.generics.where_clause {
        return refuse(clause, "a protocol method cannot have a `where` clause");
    }
    if signature.receiver().is_none_or(|receiver| receiver.reference.is_none()) {
        let first =
            signature.inputs.first().map_or(name.to_token_stream(), |it| it.to_token_stream());
        return refuse(first, "a protocol method takes `&mut self` or `&self` first");
    }
    if ADDED_METHODS.iter().any(|added| name == added) {
        return refuse(
            name,
            &format!("every protocol already has a `{name}`; choose another name"),
        );
    }
    Ok(())
}

pub fn check_argument(declared: &Type) -> Result<()> {
    check_concrete(declared)?;
    let is = |word| move |token: &TokenTree| matches!(token, TokenTree::Ident(it) if it == word);
    if find(declared.to_token_stream(), &is("mut")).is_some() {
        return refuse(
            declared,
            "a server cannot change its client's values; return the new one, or lend a `MemCap`",
        );
    }
    if find(declared.to_token_stream(), &is("static")).is_some() {
        return refuse(declared, "an argument lasts only for its call; leave out `'static`");
    }
    Ok(())
}

/// The `T` of a method's `Result<T>`.
pub fn result_type(signature: &Signature) -> Result<&Type> {
    const EXPECTED: &str = "a protocol method returns `Result<T>`, because any call can fail";
    let ReturnType::Type(_, output) = &signature.output else {
        return refuse(&signature.ident, &format!("{EXPECTED}; add `-> Result<()>`"));
    };
    let Type::Path(path) = &**output else { return refuse(output, EXPECTED) };
    let last = path.path.segments.last().filter(|last| last.ident == "Result");
    let Some(PathArguments::AngleBracketed(generics)) = last.map(|last| &last.arguments) else {
        return refuse(output, EXPECTED);
    };
    if let Some(error) = generics.args.get(1) {
        return refuse(
            error,
            "a protocol method returns `Result<T>`, whose error is `skerry::Error`; \
             for an error of your own, return `Result<Result<T, E>>`",
        );
    }
    let Some(GenericArgument::Type(value)) = generics.args.first() else {
        return refuse(output, EXPECTED);
    };
    check_concrete(value)?;
    let is_borrow =
        |token: &TokenTree| matches!(token, TokenTree::Punct(it) if it.as_char() == '&');
    match find(value.to_token_stream(), &is_borrow) {
        Some(_) => refuse(
            value,
            "a result cannot borrow from the server; return an owned value, such as `String`",
        ),
        None => Ok(value),
    }
}

fn check_concrete(declared: &Type) -> Result<()> {
    let is_open = |token: &TokenTree| matches!(token, TokenTree::Ident(it) if it == "Self" || it == "impl" || it == "dyn");
    find(declared.to_token_stream(), &is_open).map_or(Ok(()), |word| {
        let advice = "name a type, or to pass an object, its protocol's client";
        refuse(&word, &format!("`{word}` cannot cross between programs; {advice}"))
    })
}

fn find(tokens: TokenStream, is_wanted: &impl Fn(&TokenTree) -> bool) -> Option<TokenTree> {
    tokens.into_iter().find_map(|token| match token {
        TokenTree::Group(group) => find(group.stream(), is_wanted),
        token => is_wanted(&token).then_some(token),
    })
}
