//! Symbols' names as their programmers wrote them.

use std::sync::Arc;

use cpp_demangle::DemangleOptions;
use rustc_hash::FxHashMap;

/// What compilers add to the names of a function's pieces, which are entered only from the function.
const PIECES: [&str; 2] = [".cold", ".part."];
/// What they add to the names of its specialised copies.
const COPIES: [&str; 6] =
    [".isra.", ".constprop.", ".llvm.", ".lto_priv.", ".localalias", ".__uniq."];

pub(crate) fn is_piece(symbol: &str) -> bool {
    PIECES.iter().any(|suffix| symbol.contains(suffix))
}

/// The symbol of the function that this is a piece or a copy of, or else itself.
pub(crate) fn original(symbol: &str) -> &str {
    let suffixes = PIECES.iter().chain(&COPIES).filter(|_| symbol.contains('.'));
    let ends = suffixes.filter_map(|suffix| {
        let start = symbol.find(suffix)?;
        // In Go, `main.coldStart` is a function of its own.
        Some(start).filter(|_| !symbol[start + suffix.len()..].starts_with(char::is_alphabetic))
    });
    &symbol[..ends.min().unwrap_or(symbol.len())]
}

/// Whether it is from C++ or Rust.
pub(crate) fn is_mangled(symbol: &[u8]) -> bool {
    symbol.starts_with(b"_Z") || symbol.starts_with(b"_RN") || symbol.starts_with(b"_RI")
}

fn demangle_with(symbol: &str, options: DemangleOptions) -> String {
    let symbol = original(symbol);
    let rust = || rustc_demangle::try_demangle(symbol).ok().map(|name| format!("{name:#}"));
    let cpp = || {
        cpp_demangle::Symbol::new(symbol)
            .ok()?
            .demangle_with_options(&options.no_return_type())
            .ok()
    };
    let demangled = is_mangled(symbol.as_bytes()).then(|| rust().or_else(cpp));
    demangled.flatten().unwrap_or_else(|| symbol.to_owned())
}

/// The name without parameters, and without the hash of a Rust function.
pub(crate) fn demangle(symbol: &str) -> String {
    demangle_with(symbol, DemangleOptions::new().no_params())
}

/// The same with the parameters of a C++ function.
pub(crate) fn signature(symbol: &str) -> String {
    demangle_with(symbol, DemangleOptions::new())
}

/// Demangles each symbol once.
#[derive(Default)]
pub(crate) struct Names<'s>(FxHashMap<&'s [u8], Arc<str>>);

impl<'s> Names<'s> {
    pub(crate) fn get(&mut self, symbol: &'s [u8]) -> Arc<str> {
        self.0
            .entry(symbol)
            .or_insert_with(|| demangle(&String::from_utf8_lossy(symbol)).into())
            .clone()
    }
}

#[test]
fn pieces_copies_and_overloads_have_their_functions_name() {
    let names = [
        ("parse.cold", "parse"),
        ("parse.constprop.0.isra.0", "parse"),
        ("main.coldStart", "main.coldStart"),
        ("_ZN3geo4areaEid.cold", "geo::area"),
        ("_Z4twinIiET_S0_", "twin<int>"),
        ("_ZN4demo5parse17h0123456789abcdefE.llvm.42", "demo::parse"),
        ("_RNvCs1234_4demo5parse", "demo::parse"),
        ("_ZN9cut", "_ZN9cut"),
    ];
    names.iter().for_each(|(symbol, name)| assert_eq!(demangle(symbol), *name));
    assert_eq!(signature("_ZN3geo4areaEid"), "geo::area(int, double)");
}
