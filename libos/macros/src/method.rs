//! One method of a protocol: what it may look like, and how each argument travels.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::{
    Attribute, Error, FnArg, GenericArgument, Ident, Pat, PathArguments, Result, ReturnType,
    TraitItem, Type,
};

/// Opcodes below this belong to the library OS.
const FIRST_OPCODE: u32 = 16;

pub struct Method {
    pub name: Ident,
    pub docs: Vec<Attribute>,
    pub opcode: u32,
    pub arguments: Vec<Argument>,
    /// The `T` of its `Result<T>`.
    pub output: Type,
}

pub struct Argument {
    /// The client's parameter.
    pub parameter: TokenStream,
    /// What the client encodes.
    pub sent: TokenStream,
    /// The server's variable, the type that it is decoded as, and what the method is given.
    pub variable: Ident,
    pub received: TokenStream,
    pub passed: TokenStream,
}

impl Method {
    pub fn parse(protocol: &Ident, item: &TraitItem) -> Result<Self> {
        let TraitItem::Fn(function) = item else {
            return Err(Error::new_spanned(item, "a protocol holds only methods"));
        };
        let signature = &function.sig;
        if !signature.generics.params.is_empty() || signature.asyncness.is_some() {
            return Err(Error::new_spanned(
                signature,
                "a protocol method cannot be generic or async",
            ));
        }
        if signature.receiver().is_none_or(|receiver| receiver.reference.is_none()) {
            return Err(Error::new_spanned(
                signature,
                "a protocol method takes `&mut self` or `&self` first",
            ));
        }
        let name = signature.ident.clone();
        if ["connect", "serve", "start", "session"].iter().any(|taken| name == taken) {
            return Err(Error::new_spanned(
                &name,
                format!("every client already has a `{name}`; choose another name"),
            ));
        }
        let output = result_type(&signature.output).ok_or_else(|| {
            Error::new_spanned(
                signature,
                "a protocol method returns `Result<T>`, because any call can fail",
            )
        })?;
        Ok(Self {
            docs: function
                .attrs
                .iter()
                .filter(|attribute| attribute.path().is_ident("doc"))
                .cloned()
                .collect(),
            opcode: opcode(&format!("{protocol}::{name}")),
            arguments: signature
                .inputs
                .iter()
                .skip(1)
                .enumerate()
                .map(Argument::parse)
                .collect::<Result<_>>()?,
            output: output.clone(),
            name,
        })
    }

    /// Whether the result seems to hold a capability. The guess only picks the faster route.
    pub fn returns_capability(&self) -> bool {
        mentions_capability(self.output.to_token_stream())
    }
}

impl Argument {
    fn parse((position, input): (usize, &FnArg)) -> Result<Self> {
        let FnArg::Typed(typed) = input else {
            return Err(Error::new_spanned(input, "expected an argument"));
        };
        let Pat::Ident(pattern) = &*typed.pat else {
            return Err(Error::new_spanned(&typed.pat, "give this argument a plain name"));
        };
        let (name, declared) = (&pattern.ident, &*typed.ty);
        let variable = format_ident!("argument_{position}");
        let (mut parameter, mut sent) = (quote!(#name: #declared), quote!(&#name));
        let (received, passed) = match declared {
            Type::Reference(reference) if reference.mutability.is_some() => {
                return Err(Error::new_spanned(
                    declared,
                    "a server cannot change its client's values; return the new one, or lend a `MemCap`",
                ));
            }
            Type::Reference(reference) => match &*reference.elem {
                Type::Slice(slice) if is_named(&slice.elem, "u8") => {
                    sent = quote!(::skerry::rpc::Slice::new(#name));
                    (quote!(&[u8]), quote!(#variable))
                }
                Type::Slice(slice) => {
                    let element = &slice.elem;
                    (quote!(::skerry::prelude::Vec<#element>), quote!(&#variable))
                }
                text if is_named(text, "str") => (quote!(&str), quote!(#variable)),
                other => (quote!(#other), quote!(&#variable)),
            },
            _ => {
                // A client that gave up a capability would drop it, and so revoke the server's copy.
                if mentions_capability(declared.to_token_stream()) {
                    parameter = quote!(#name: &#declared);
                }
                (quote!(#declared), quote!(#variable))
            }
        };
        Ok(Self { parameter, sent, variable, received, passed })
    }
}

fn is_named(candidate: &Type, name: &str) -> bool {
    matches!(candidate, Type::Path(path) if path.path.is_ident(name))
}

fn mentions_capability(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => mentions_capability(group.stream()),
        TokenTree::Ident(name) => {
            ["Cap", "Session", "Client"].iter().any(|end| name.to_string().ends_with(end))
        }
        _ => false,
    })
}

fn result_type(output: &ReturnType) -> Option<&Type> {
    let ReturnType::Type(_, output) = output else { return None };
    let Type::Path(path) = &**output else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == "Result")?;
    let PathArguments::AngleBracketed(generics) = &last.arguments else { return None };
    match (generics.args.first(), generics.args.len()) {
        (Some(GenericArgument::Type(value)), 1) => Some(value),
        _ => None,
    }
}

/// A hash of the method's full name. So methods can be added and reordered, and a call on a
/// session of another protocol is refused and not misread.
fn opcode(name: &str) -> u32 {
    let hash = name
        .bytes()
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    hash.max(FIRST_OPCODE)
}

#[cfg(test)]
mod tests {
    use syn::parse_quote;

    use super::*;

    #[test]
    fn misuse_is_explained() {
        let cases: [(TraitItem, &str); 5] = [
            (parse_quote! { fn get(&mut self) -> u64; }, "returns `Result<T>`"),
            (parse_quote! { fn get(self) -> Result<u64>; }, "takes `&mut self`"),
            (parse_quote! { fn get<T>(&self, key: T) -> Result<()>; }, "cannot be generic"),
            (parse_quote! { fn fill(&self, buffer: &mut [u8]) -> Result<()>; }, "lend a `MemCap`"),
            (parse_quote! { const LIMIT: u8; }, "only methods"),
        ];
        for (item, expected) in cases {
            let error = Method::parse(&parse_quote!(Store), &item).err().expect(expected);
            assert!(error.to_string().contains(expected), "{error}");
        }
    }
}
