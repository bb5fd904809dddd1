//! Links the release binary statically where the C library has an archive.
//!
//! The dynamic loader is a quarter of the time of `stat true`. Rust's own switch for this,
//! `crt-static`, cannot be set by a package, so `cargo install` would not get it. Setting
//! `PMU_CLI_DYNAMIC` gives the usual dynamic, position-independent program.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

/// What the standard library asks the linker for.
const SHARED: [&str; 7] = ["c", "dl", "gcc_s", "m", "pthread", "rt", "util"];
const STATIC: [&str; 6] =
    ["libc.a", "libm.a", "libgcc.a", "libgcc_eh.a", "libpthread.a", "libdl.a"];

fn find(file: &str) -> Option<PathBuf> {
    let is_native = env::var("HOST") == env::var("TARGET");
    let linker = env::var("RUSTC_LINKER").ok().or(is_native.then(|| "cc".to_owned()))?;
    let answer = Command::new(linker).arg(format!("-print-file-name={file}")).output().ok()?;
    Some(PathBuf::from(String::from_utf8(answer.stdout).ok()?.trim()))
        .filter(|path| path.is_absolute())
}

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed=PMU_CLI_DYNAMIC");
    let is = |name, value: &str| env::var(name).is_ok_and(|own| own == value);
    let is_wanted = is("PROFILE", "release")
        && is("CARGO_CFG_TARGET_ENV", "gnu")
        && env::var_os("PMU_CLI_DYNAMIC").is_none();
    let archives: Option<Vec<_>> =
        STATIC.iter().map(|file| Some(format!("{:?}", find(file)?))).collect();
    let (Some(archives), Some(_), Some(out)) =
        (archives.filter(|_| is_wanted), find("crt1.o"), env::var_os("OUT_DIR"))
    else {
        return Ok(());
    };
    // A linker script in the place of each shared library leads to the archives instead.
    for name in SHARED {
        fs::write(
            PathBuf::from(&out).join(format!("lib{name}.so")),
            format!("GROUP({})", archives.join(" ")),
        )?;
    }
    println!("cargo::rustc-link-arg-bins=-L{}", out.display());
    // At a fixed address, start-up need not copy and patch twenty pages of pointers.
    println!("cargo::rustc-link-arg-bins=-static");
    println!("cargo::rustc-link-arg-bins=-no-pie");
    // With the code that a short run needs in one place, the rest is never faulted in.
    println!("cargo::rerun-if-changed=startup.ld");
    println!("cargo::rustc-link-arg-bins=-T{}", env::current_dir()?.join("startup.ld").display());
    Ok(())
}
