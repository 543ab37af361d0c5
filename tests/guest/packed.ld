/* The layout of lld: the code starts a new page in memory, but not in the file. */
PHDRS {
	headers PT_PHDR PHDRS;
	interpreter PT_INTERP;
	constants PT_LOAD FILEHDR PHDRS FLAGS(4);
	code PT_LOAD FLAGS(5);
	data PT_LOAD FLAGS(6);
	dynamic PT_DYNAMIC;
	notes PT_NOTE;
}
SECTIONS {
	. = SIZEOF_HEADERS;
	.interp : { *(.interp) } :constants :interpreter
	.note : { *(.note.gnu.build-id) } :constants :notes
	.rodata : { *(.rodata*) } :constants
	.rela.dyn : { *(.rela.init* .rela.fini* .rela.data* .rela.got .rela.bss) }
	.rela.plt : { *(.rela.plt) }
	.eh_frame : { *(.eh_frame) }
	. += CONSTANT(MAXPAGESIZE);
	.text : { *(.text*) } :code
	. += CONSTANT(MAXPAGESIZE);
	.dynamic : { *(.dynamic) } :data :dynamic
	.got : { *(.got) } :data
	.got.plt : { *(.got.plt) }
	.data : { *(.data*) }
	.bss : { *(.bss*) }
}
