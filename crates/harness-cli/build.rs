//! Links the executables so that a process touches few of their pages.
//!
//! These optimisations only affect speed and memory, and are skipped where they may be unsupported.

use std::env;
use std::process::Command;

/// Places the functions of start-up and of a turn next to each other. `harness-bench` generates it.
const FUNCTION_ORDER_SCRIPT: &str = "function-order.ld";
/// The first version of glibc that loads packed relocations.
const PACKED_RELOCATIONS_GLIBC_VERSION: (u32, u32) = (2, 36);
/// If it is set, the executables must also run with an older glibc than this machine's.
const PORTABLE_BUILD_VARIABLE: &str = "HARNESS_PORTABLE_BUILD";
/// `.cargo/config.toml` sets it. Any other flag for the linker may select another linker.
const FULL_RELRO_FLAG: &str = "-Clink-arg=-Wl,-z,now";
/// If this is linked, no start has to load `libgcc_s`.
const UNWINDER_ARCHIVE: &str = "libgcc_eh.a";

fn main() {
    println!("cargo::rerun-if-changed={FUNCTION_ORDER_SCRIPT}");
    println!("cargo::rerun-if-env-changed={PORTABLE_BUILD_VARIABLE}");
    if !is_native_build_with_default_linker() {
        return;
    }
    if read_variable("PROFILE") == "release" {
        let package_directory = read_variable("CARGO_MANIFEST_DIR");
        println!("cargo::rustc-link-arg-bins=-T{package_directory}/{FUNCTION_ORDER_SCRIPT}");
        if has_static_unwinder() {
            println!(
                "cargo::rustc-link-arg-bins=-Wl,--whole-archive,-l:{UNWINDER_ARCHIVE},--no-whole-archive"
            );
        }
    } else {
        // The tests start a debug build thousands of times, and its relocations are half of a start.
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    if read_variable(PORTABLE_BUILD_VARIABLE).is_empty()
        && read_glibc_version() >= Some(PACKED_RELOCATIONS_GLIBC_VERSION)
    {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

/// The default linker of this target is lld. Others, such as mold, reject linker scripts.
fn is_native_build_with_default_linker() -> bool {
    let target = read_variable("TARGET");
    target == "x86_64-unknown-linux-gnu"
        && target == read_variable("HOST")
        && read_variable("RUSTC_LINKER").is_empty()
        && read_variable("CARGO_ENCODED_RUSTFLAGS")
            .split('\x1F')
            .all(|flag| flag == FULL_RELRO_FLAG || !flag.contains("link"))
}

/// The compiler prints an absolute path only if the file exists.
fn has_static_unwinder() -> bool {
    let argument = format!("-print-file-name={UNWINDER_ARCHIVE}");
    read_output("cc", &argument).is_some_and(|path| path.starts_with('/'))
}

fn read_glibc_version() -> Option<(u32, u32)> {
    let text = read_output("getconf", "GNU_LIBC_VERSION")?;
    let mut numbers = text.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

fn read_output(program: &str, argument: &str) -> Option<String> {
    let output = Command::new(program).arg(argument).output().ok()?;
    String::from_utf8(output.stdout).ok()
}

fn read_variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
