#!/bin/sh
# Builds demo.c for AArch64 and x86-64, and makes a capture of a run of each; then the same for a crash and a board.
set -eu
cd "$(dirname "$0")"

make_capture() {
    mkdir -p "$1"
    # Relocations are for BOLT, and DWARF 4 is for AutoFDO.
    "$2-linux-gnu-gcc" -O2 -gdwarf-4 -Wall -Wextra -ffreestanding -nostdlib -static -fno-pie \
        -fno-optimize-sibling-calls -ffile-prefix-map="$PWD"=testdata \
        -Wl,--build-id,--emit-relocs,-z,max-page-size=4096 demo.c -o "$1/demo"
    cargo run --quiet --example emulate -- "$1/demo"
}

make_capture etm aarch64
make_capture pt x86_64

x86_64-linux-gnu-gcc -O1 -g -Wall -ffreestanding -nostdlib -static -fno-pie -ffile-prefix-map="$PWD"=testdata \
    -Wl,--build-id,-z,max-page-size=4096 crash.c -o crash/crash
cargo run --quiet --example emulate -- crash/crash

clang-19 --target=thumbv7em-none-eabi -g -fdebug-compilation-dir=testdata -nostdlib -fuse-ld=lld \
    -Wl,-N,-e,main,--section-start=.vectors=0x8000000,-Ttext=0x8000100 -o board/firmware.elf board/firmware.s
cargo run --quiet --example board -- board/firmware.elf board/trace.bin
