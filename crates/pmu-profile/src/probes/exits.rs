//! Finding the instructions by which a function returns, on x86-64 and arm64.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use object::Architecture;

use crate::symbols::binary::Binary;
use crate::symbols::demangle::original;
use crate::symbols::table::{Symbol, Table};

/// How many functions and pieces of them are followed, when each ends by jumping to the next.
const MOST_PIECES: usize = 32;
const LARGEST_FUNCTION: u64 = 16 << 20;

/// An instruction by which control may leave a function other than by a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Branch {
    Return(u64),
    Jump(u64),
    /// A jump through a pointer that is no table of a `switch`, or bytes that are no instruction.
    Unknown,
}

/// What a function's code says of its calls.
#[derive(Debug, Default)]
pub(super) struct Flow {
    /// The instructions that may end a call, if all are known.
    pub(super) returns: Option<Vec<u64>>,
    /// Some of them are in other functions, which it jumps to.
    pub(super) leaves_function: bool,
    /// It jumps to its own first instruction.
    pub(super) reenters: bool,
    pub(super) is_entry_emulated: bool,
}

/// The branches of some code, and whether the kernel emulates its first instruction.
fn x86(code: &[u8], address: u64) -> (Vec<Branch>, bool) {
    let (mut branches, mut is_emulated) = (Vec::new(), None);
    // The entry of a table of offsets is added to the table's address just before the jump.
    let mut recent = [Instruction::default(); 3];
    for instruction in Decoder::with_ip(64, code, address, DecoderOptions::NONE) {
        let (mnemonic, kind) = (instruction.mnemonic(), instruction.op0_kind());
        let is_direct = kind == OpKind::NearBranch64;
        is_emulated.get_or_insert(
            is_direct
                || mnemonic == Mnemonic::Nop
                || mnemonic == Mnemonic::Push && kind == OpKind::Register,
        );
        let adds_to_target = |earlier: &Instruction| {
            earlier.mnemonic() == Mnemonic::Add
                && earlier.op0_register() == instruction.op0_register()
        };
        let is_switch = match kind {
            OpKind::Register => recent.iter().any(adds_to_target),
            _ => {
                instruction.memory_index() != Register::None
                    && instruction.memory_base() == Register::None
            }
        };
        branches.extend(match mnemonic {
            Mnemonic::Ret => Some(Branch::Return(instruction.ip())),
            Mnemonic::Call => None,
            _ if is_direct => Some(Branch::Jump(instruction.near_branch_target())),
            Mnemonic::Jmp if !is_switch => Some(Branch::Unknown),
            _ => instruction.is_invalid().then_some(Branch::Unknown),
        });
        recent = [recent[1], recent[2], instruction];
    }
    (branches, is_emulated == Some(true))
}

fn arm64(code: &[u8], address: u64) -> (Vec<Branch>, bool) {
    let words: Vec<u32> =
        code.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes)).collect();
    let mut branches = Vec::new();
    for (position, &word) in words.iter().enumerate() {
        let here = address.wrapping_add(4 * position as u64);
        // The signed field of `bits` that starts at bit `low` counts instructions.
        let jump = |low: u32, bits: u32| {
            Some(Branch::Jump(here.wrapping_add_signed(
                4 * i64::from((word << (32 - low - bits)).cast_signed() >> (32 - bits)),
            )))
        };
        let adds_to_target =
            |earlier: &u32| earlier >> 24 == 0x8b && earlier & 31 == word >> 5 & 31;
        branches.extend(match word {
            // ret. The kernel cannot probe retaa and retab, which are among the unknown below.
            _ if word & 0xffff_fc1f == 0xd65f_0000 => Some(Branch::Return(here)),
            _ if word >> 26 == 0b101 => jump(0, 26),
            // b.cond, and cbz and cbnz
            _ if word >> 24 == 0x54 || word >> 25 & 0x3f == 0b01_1010 => jump(5, 19),
            // tbz and tbnz
            _ if word >> 25 & 0x3f == 0b01_1011 => jump(5, 14),
            // br, after the sum that a switch makes
            _ if word & 0xffff_fc1f == 0xd61f_0000
                && words[position.saturating_sub(3)..position].iter().any(adds_to_target) =>
            {
                None
            }
            // Any other branch to a register that does not link.
            _ => (word & 0xfe20_0000 == 0xd600_0000).then_some(Branch::Unknown),
        });
    }
    // Branches, adr and adrp, loads of literals, and nop.
    let emulated = [
        (0x7c00_0000, 0x1400_0000),
        (0xff00_0000, 0x5400_0000),
        (0x7c00_0000, 0x3400_0000),
        (0xfe00_0000, 0xd600_0000),
        (0x1f00_0000, 0x1000_0000),
        (0x3b00_0000, 0x1800_0000),
        (u32::MAX, 0xd503_201f),
    ];
    (
        branches,
        words
            .first()
            .is_some_and(|first| emulated.iter().any(|(mask, bits)| first & mask == *bits)),
    )
}

fn decode(binary: &Binary, symbol: &Symbol) -> Option<(Vec<Branch>, bool)> {
    let size = symbol.end.checked_sub(symbol.address).filter(|&size| size <= LARGEST_FUNCTION)?;
    let code = binary.bytes(binary.offset_of(symbol.address)?, size)?;
    match binary.architecture {
        Architecture::X86_64 => Some(x86(&code, symbol.address)),
        Architecture::Aarch64 => Some(arm64(&code, symbol.address)),
        _ => None,
    }
}

/// Follows the function at `entry`, and whatever it jumps to.
pub(super) fn follow(binary: &Binary, table: &Table, entry: &Symbol) -> Flow {
    let (mut flow, mut pieces, mut next) =
        (Flow { returns: Some(Vec::new()), ..Flow::default() }, vec![*entry], 0);
    let function_of =
        |symbol: &Symbol| original(&String::from_utf8_lossy(table.name(symbol))).to_owned();
    let own_name = table.at(entry.address).map(function_of);
    while let Some(&piece) = pieces.get(next) {
        let (branches, is_emulated) =
            decode(binary, &piece).unwrap_or((vec![Branch::Unknown], false));
        let is_own = next == 0
            || [own_name.clone(), Some(function_of(entry))].contains(&Some(function_of(&piece)));
        flow.is_entry_emulated |= next == 0 && is_emulated;
        flow.leaves_function |= !is_own;
        for branch in branches {
            match branch {
                Branch::Return(address) => {
                    flow.returns.iter_mut().for_each(|returns| returns.push(address))
                }
                Branch::Jump(target) if target == entry.address => flow.reenters |= is_own,
                Branch::Jump(target)
                    if pieces.iter().any(|known| (known.address..known.end).contains(&target)) => {}
                Branch::Jump(target) => match table
                    .at(target)
                    .filter(|symbol| pieces.len() < MOST_PIECES && table.name(symbol) != b"[plt]")
                {
                    Some(symbol) => pieces.push(*symbol),
                    None => flow.returns = None,
                },
                Branch::Unknown => flow.returns = None,
            }
        }
        next += 1;
    }
    flow
}

#[test]
fn a_switch_is_no_way_out_but_a_jump_through_a_pointer_is() {
    use Branch::{Jump, Return, Unknown};
    // push rbx; add rax, rcx; jmp rax; call; jne to the start; ret; jmp [rip]
    let code = [
        0x53, 0x48, 1, 0xc8, 0xff, 0xe0, 0xe8, 0, 0, 0, 0, 0x75, 0xf3, 0xc3, 0xff, 0x25, 0, 0, 0, 0,
    ];
    assert_eq!(x86(&code, 100), (vec![Jump(100), Return(113), Unknown], true));
    // add x0, x1, w0, sxtb 2; br x0; bl; b.ne to the start; cbz over one; tbz back one; b over one; ret; blr x1; br x17
    let words = [
        0x8b20_8820u32,
        0xd61f_0000,
        0x9400_0001,
        0x54ff_ffa1,
        0xb400_0040,
        0x3607_ffe0,
        0x1400_0002,
        0xd65f_03c0,
        0xd63f_0020,
        0xd61f_0220,
    ];
    let expected = vec![Jump(100), Jump(124), Jump(116), Jump(132), Return(128), Unknown];
    assert_eq!(arm64(&words.map(u32::to_le_bytes).concat(), 100), (expected, false));
}
