//! `#[derive(Packed)]`. `skerry_abi::packed` describes the layout.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Data, DeriveInput, Error, Fields, parse_macro_input};

/// The code for a struct, or for one variant of an enum.
struct Shape {
    most_bytes: TokenStream,
    /// A match arm that writes it.
    write: TokenStream,
    blank: TokenStream,
    /// Statements that make `self` this shape, and read its fields.
    read: TokenStream,
}

impl Shape {
    fn new(path: TokenStream, number: Option<u8>, fields: &Fields) -> Self {
        let members: Vec<_> = fields.members().collect();
        let values: Vec<_> = (0..fields.len()).map(|at| format_ident!("field_{at}")).collect();
        let (number, types) = (number.iter(), fields.iter().map(|field| &field.ty));
        let blank = quote!(#path { #(#members: Packed::BLANK),* });
        Self {
            most_bytes: quote!(0 #(+ <#types>::MOST_BYTES)*),
            write: quote!(#path { #(#members: #values),* } => {
                #(#number.write(writer);)*
                #(#values.write(writer);)*
            }),
            read: quote!({
                *self = #blank;
                #[allow(irrefutable_let_patterns)]
                if let #path { #(#members: #values),* } = self {
                    #(#values.read(reader);)*
                }
            }),
            blank,
        }
    }
}

#[proc_macro_derive(Packed)]
pub fn derive_packed(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let DeriveInput { ident, data, .. } = parse_macro_input!(input);
    let Shape { most_bytes, write, blank, read } = match data {
        Data::Struct(data) => Shape::new(quote!(Self), None, &data.fields),
        Data::Enum(data) if data.variants.len() <= usize::from(u8::MAX) => {
            let (mut sizes, mut writes, mut reads) = (Vec::new(), Vec::new(), Vec::new());
            let mut first = None;
            for (variant, number) in data.variants.iter().zip(0_u8..) {
                let name = &variant.ident;
                let Shape { most_bytes, write, blank, read } =
                    Shape::new(quote!(Self::#name), Some(number), &variant.fields);
                first.get_or_insert(blank);
                sizes.push(most_bytes);
                writes.push(write);
                reads.push(quote!(#number => #read));
            }
            Shape {
                most_bytes: quote!(1 + packed::longest(&[#(#sizes),*])),
                write: quote!(#(#writes)*),
                blank: quote!(#first),
                read: quote!(match reader.byte() { #(#reads,)* _ => reader.refuse() }),
            }
        }
        _ => {
            let message = "only a struct, or an enum of up to 255 variants, can be packed";
            return Error::new(ident.span(), message).into_compile_error().into();
        }
    };
    quote!(const _: () = {
        use skerry_abi::packed::{self, Packed};

        impl Packed for #ident {
            const MOST_BYTES: usize = #most_bytes;
            const BLANK: Self = #blank;

            #[cfg_attr(guest, inline(always))]
            fn write(&self, writer: &mut packed::Writer) {
                match self { #write }
            }

            #[cfg_attr(guest, inline(always))]
            fn read(&mut self, reader: &mut packed::Reader) {
                #read
            }
        }
    };)
    .into()
}
