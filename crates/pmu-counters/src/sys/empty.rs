//! Functions whose every instruction is known, on which the cost of probes is measured.
//!
//! Contract: each follows the C calling convention, and changes only registers that a callee may change.
//! None starts with an instruction that the kernel emulates.

use std::arch::naked_asm;

/// How many instructions [`empty`] has.
pub(crate) const EMPTY_INSTRUCTIONS: i64 = 2;
/// Where the return instructions of [`empty`] and of [`caller`] are, from their starts.
pub(crate) const RETURNS: [u64; 2] = if cfg!(target_arch = "x86_64") { [5, 10] } else { [4, 16] };

/// Does nothing. Each `COPY` has an address of its own.
#[unsafe(naked)]
pub(crate) extern "C" fn empty<const COPY: u16>() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!("mov eax, {copy}", "ret", copy = const COPY);
    #[cfg(target_arch = "aarch64")]
    naked_asm!("mov w0, {copy}", "ret", copy = const COPY);
}

/// Calls `callee`.
#[unsafe(naked)]
pub(crate) extern "C" fn caller(callee: extern "C" fn()) {
    #[cfg(target_arch = "x86_64")]
    naked_asm!("mov rax, rdi", "push rax", "call rax", "add rsp, 8", "ret");
    #[cfg(target_arch = "aarch64")]
    naked_asm!("mov x1, x0", "str x30, [sp, -16]!", "blr x1", "ldr x30, [sp], 16", "ret");
}

#[test]
fn the_returns_are_where_they_are_said_to_be() {
    let expected: &[u8] =
        if cfg!(target_arch = "x86_64") { &[0xc3] } else { &[0xc0, 3, 0x5f, 0xd6] };
    for (start, offset) in [empty::<0> as *const u8, caller as *const u8].into_iter().zip(RETURNS) {
        // SAFETY: the bytes are code of this program, which is readable.
        let found =
            unsafe { std::slice::from_raw_parts(start.add(offset as usize), expected.len()) };
        assert_eq!(found, expected);
    }
}
