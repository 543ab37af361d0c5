//! Random programs.

use fastrand::Rng;

use crate::{Arch, Assembler, Program};

/// Where a signal handler returns to.
pub(crate) const SIGRETURN: &str = "sigreturn";
/// Where exceptions go when the kernel is traced.
pub(crate) const HANDLER: &str = "handler";
/// How many symbols at the end are not ordinary functions: the two above.
pub(crate) const SPECIAL: usize = 2;

impl Program {
    /// A program of `functions` random functions and a few fixed ones, the same for the same seed.
    ///
    /// Every loop in it holds a conditional or indirect branch, so that trace can follow it.
    pub fn random(arch: Arch, base: u64, functions: usize, seed: u64) -> Program {
        let mut rng = Rng::with_seed(seed);
        let mut code = Assembler::new(arch, base);
        code.function("main").plain(2).indirect_call().jump("main");
        for index in 0..functions {
            function(&mut code, index, functions, &mut rng);
        }
        code.function("recurse").plain(1).jump_if("recurse.end");
        code.call("recurse").label("recurse.end").plain(1).ret();
        code.function(&format!("f{functions}")).plain(3).ret();
        code.function(SIGRETURN).plain(1).system_call().ret();
        code.function(HANDLER).plain(2).jump_if("handler.end");
        code.plain(1).barrier();
        code.label("handler.end").exception_return();
        code.finish()
    }
}

fn function(code: &mut Assembler, index: usize, functions: usize, rng: &mut Rng) {
    let blocks = rng.usize(1..12);
    let label = |block: usize| format!("f{index}.{block}");
    code.function(&format!("f{index}"));
    for block in 0..blocks {
        let straight = match rng.u32(..200) {
            0 => rng.usize(250..1200),
            1..4 => rng.usize(20..80),
            _ => rng.usize(..7),
        };
        code.label(&label(block)).plain(straight);
        let next = label(block + 1);
        let ahead = label(rng.usize(block + 1..=blocks));
        let behind = label(block.saturating_sub(rng.usize(..3)));
        let callee = format!("f{}", rng.usize(index + 1..=functions));
        match rng.u32(..100) {
            0..36 => code.jump_if(&ahead),
            36..50 => code.jump_if(&behind),
            50..58 => code.jump(&ahead),
            58..70 => code.call(&callee),
            70..75 => code.indirect_call(),
            75..81 => code.indirect_jump(),
            81..84 => code.ret(),
            84..86 => code.jump(&callee),
            86..88 => code.call("recurse"),
            88..90 => code.system_call(),
            90..92 => code.barrier(),
            92..94 => code.wait(),
            94..96 => code.jump_if(&next),
            96 => code.jump(&next),
            97 => code.call(&next),
            _ => code,
        };
    }
    code.label(&label(blocks)).plain(rng.usize(..3)).ret();
}
