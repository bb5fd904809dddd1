//! Why a probe cannot be placed.

use std::io;
use std::path::PathBuf;

use pmu_plan::ProbeKind;

fn did_you_mean(nearest: &[String]) -> String {
    if nearest.is_empty() {
        String::new()
    } else {
        format!("; did you mean {}?", nearest.join(" or "))
    }
}

/// A function or marker that cannot be found, or not probed safely.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum ProbeError {
    #[error("expected {}PATH:{}", .0.prefix(), if *.0 == ProbeKind::Marker { "PROVIDER:NAME" } else { "SYMBOL" })]
    Syntax(ProbeKind),
    #[error("there is no program or library '{0}'; give its path")]
    NoFile(String),
    #[error("say which program or library has the function, as PATH:{0}")]
    NoProgram(String),
    #[error("'{name}' could be any of: {}", candidates.join(", "))]
    Ambiguous { name: String, candidates: Vec<String> },
    #[error("cannot read {} as a program: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{} has no function '{name}'{}\n  cure: {}", path.display(), did_you_mean(nearest), if *is_stripped { "the file is stripped, so install its debug package or build it with symbols" } else { "if it was inlined, mark it __attribute__((noinline)) or #[inline(never)]; if it is in another file, write PATH:NAME" })]
    NoFunction { name: String, path: PathBuf, nearest: Vec<String>, is_stripped: bool },
    #[error("{} only calls '{name}', which is in a library; name that, as in libc:{name}", path.display())]
    Imported { name: String, path: PathBuf },
    #[error("'{name}' was inlined wherever {} calls it, so it has no code of its own to probe\n  cure: mark it __attribute__((noinline)) or #[inline(never)], or use pmu-cli profile", path.display())]
    Inlined { name: String, path: PathBuf },
    #[error(
        "'{0}' is an indirect function: the loader chooses one of several for this CPU, and a probe would see only the choosing\n  cure: name the one in use, which pmu-cli profile shows"
    )]
    Indirect(String),
    #[error("{} has no USDT marker '{name}'; see those that it has with: pmu-cli list usdt:PATH", path.display())]
    NoMarker { name: String, path: PathBuf },
    #[error("the kernel has no function '{0}', or it was inlined")]
    NotInKernel(String),
    #[error("'{pattern}' selects {count} probes, and the limit is {most}")]
    TooMany { pattern: String, count: usize, most: usize },
    #[error("{} has a symbol at {address:#x}, but no code there", path.display())]
    NoCode { path: PathBuf, address: u64 },
    #[error("{} is a Go program, whose stacks move and change threads; a return probe would crash it", .0.display())]
    Go(PathBuf),
    #[error("{} switches between stacks with swapcontext, so its calls and returns cannot be paired, and a return probe could crash it", .0.display())]
    Coroutines(PathBuf),
    #[error(
        "'{0}' starts with the head of a loop, so a probe cannot tell its calls from the loop's turns"
    )]
    StartsWithLoop(String),
    #[error(
        "'{0}' may end by jumping to another function, so only a return probe can see it return, and an exception or a panic that passed one would abort the program\n  cure: count its caller instead, or if nothing unwinds through it, add --assume-no-unwinding"
    )]
    MayUnwind(String),
}
