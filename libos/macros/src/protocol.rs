//! From a trait to its client, and to the dispatch that serves it.

use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, ItemTrait, Path, Result, TypeParamBound, parse_quote};

use crate::method::Method;

pub fn expand(mut declaration: ItemTrait) -> Result<TokenStream> {
    if !declaration.generics.params.is_empty() {
        return Err(Error::new_spanned(&declaration.generics, "a protocol cannot be generic"));
    }
    let base = base_protocol(&declaration)?;
    let name = &declaration.ident;
    let methods: Vec<_> =
        declaration.items.iter().map(|item| Method::parse(name, item)).collect::<Result<_>>()?;
    let client = client(&declaration, base.as_ref(), &methods);
    let dispatch = dispatch(base.as_ref(), &methods);
    let names = names(name, &methods);
    declaration.items.push(parse_quote!(#dispatch));
    Ok(quote!(#declaration #client #names))
}

/// Tells a trace which method each opcode stands for.
fn names(protocol: &syn::Ident, methods: &[Method]) -> TokenStream {
    let line = |Method { opcode, name, .. }: &Method| format!("{opcode} {protocol}::{name}\n");
    let lines = Literal::byte_string(methods.iter().map(line).collect::<String>().as_bytes());
    quote!(::skerry::sys::name_methods!(#lines);)
}

fn base_protocol(declaration: &ItemTrait) -> Result<Option<Path>> {
    match (declaration.supertraits.first(), declaration.supertraits.len()) {
        (None, _) => Ok(None),
        (Some(TypeParamBound::Trait(base)), 1) => Ok(Some(base.path.clone())),
        _ => Err(Error::new_spanned(
            &declaration.supertraits,
            "a protocol can extend only one other protocol",
        )),
    }
}

fn dispatch(base: Option<&Path>, methods: &[Method]) -> TokenStream {
    let arms = methods.iter().map(|Method { name, opcode, arguments, .. }| {
        let variables = arguments.iter().map(|argument| &argument.variable);
        let types = arguments.iter().map(|argument| &argument.received);
        let passed = arguments.iter().map(|argument| &argument.passed);
        quote_spanned! {name.span()=>
            #opcode => {
                let (#(#variables,)*): (#(#types,)*) = request.arguments()?;
                request.respond(&self.#name(#(#passed),*))
            }
        }
    });
    let otherwise = match base {
        Some(base) => quote!(<Self as #base>::dispatch_request(self, request)),
        None => quote!(::core::result::Result::Err(::skerry::Error::UnknownMethod)),
    };
    quote! {
        #[doc(hidden)]
        fn dispatch_request(&mut self, request: &mut ::skerry::rpc::Request<'_>) -> ::skerry::Result<()>
        where
            Self: Sized,
        {
            match request.opcode() {
                #(#arms)*
                _ => #otherwise,
            }
        }
    }
}

fn client(declaration: &ItemTrait, base: Option<&Path>, methods: &[Method]) -> TokenStream {
    let (visibility, protocol) = (&declaration.vis, &declaration.ident);
    let (client, starter) = (format_ident!("{protocol}Client"), format_ident!("{protocol}Starter"));
    let session = quote!(::skerry::cap::Session);

    // A client of an extended protocol wraps the base's client, and dereferences to it.
    let inner = base.cloned().map(|mut base| {
        if let Some(last) = base.segments.last_mut() {
            last.ident = format_ident!("{}Client", last.ident, span = last.span());
        }
        base
    });
    let (field, borrowed, deref) = match &inner {
        None => (session.clone(), quote!(&self.0), None),
        Some(inner) => {
            let deref = quote! {
                impl ::core::ops::Deref for #client {
                    type Target = #inner;

                    fn deref(&self) -> &#inner {
                        &self.0
                    }
                }
            };
            (quote!(#inner), quote!(self.0.session()), Some(deref))
        }
    };

    let calls = methods.iter().map(|method| {
        let route = if method.returns_capability() { quote!(exchange) } else { quote!(call) };
        let output = &method.output;
        stub(method, quote!(#output), quote!(::skerry::rpc::#route), quote!(self.session()))
    });
    let starts = methods.iter().map(|method| {
        let output = &method.output;
        stub(
            method,
            quote!(::skerry::wait::Pending<#output>),
            quote!(::skerry::rpc::start),
            quote!(self.0),
        )
    });
    let client_doc =
        format!("A session that speaks [`{protocol}`]. It is a capability, and can be passed on.");
    let starter_doc =
        format!("The calls of [`{protocol}`], in a form that does not wait for the reply.");

    quote! {
        #[doc = #client_doc]
        #[derive(Debug, ::skerry::serde::Serialize, ::skerry::serde::Deserialize)]
        #[serde(crate = "::skerry::serde", transparent)]
        #visibility struct #client(#field);

        #[doc = #starter_doc]
        #[allow(dead_code)]
        #visibility struct #starter<'a>(&'a #session);

        #[allow(dead_code)]
        impl #client {
            /// Opens a session with the service of this name: the instance in this group, else a
            /// remote one.
            pub fn connect(service: &str) -> ::skerry::Result<Self> {
                ::skerry::cap::Name::granted(service)?.connect(None).map(Self::from)
            }

            /// Makes a session, to hand to a client, whose calls this program serves with `object`.
            /// The object is dropped when its last session has closed.
            pub fn serve<T: #protocol + 'static>(object: T) -> ::skerry::Result<Self> {
                ::skerry::rpc::serve(object, <T as #protocol>::dispatch_request).map(Self::from)
            }

            /// The untyped session.
            pub fn session(&self) -> &#session {
                #borrowed
            }

            /// Makes a call without waiting for its reply: `client.start().method(..)`.
            pub fn start(&self) -> #starter<'_> {
                #starter(self.session())
            }

            #(#calls)*
        }

        #[allow(dead_code)]
        impl #starter<'_> {
            #(#starts)*
        }

        impl ::core::convert::From<#session> for #client {
            fn from(session: #session) -> Self {
                Self(::core::convert::From::from(session))
            }
        }

        impl ::core::convert::From<#client> for #session {
            fn from(client: #client) -> Self {
                ::core::convert::From::from(client.0)
            }
        }

        #deref
    }
}

/// A client's method, which hands its arguments to `route`.
fn stub(
    method: &Method,
    output: TokenStream,
    route: TokenStream,
    session: TokenStream,
) -> TokenStream {
    let Method { name, docs, opcode, arguments, .. } = method;
    let parameters = arguments.iter().map(|argument| &argument.parameter);
    let sent = arguments.iter().map(|argument| &argument.sent);
    quote! {
        #(#docs)*
        pub fn #name(&self, #(#parameters),*) -> ::skerry::Result<#output> {
            #route(#session, #opcode, &(#(#sent,)*))
        }
    }
}
