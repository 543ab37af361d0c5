//! Processors' known departures from the manual.

/// An Intel processor, by CPUID's display family and model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    /// With the extended family added.
    pub family: u16,
    /// With the extended model above it.
    pub model: u8,
    /// The revision.
    pub stepping: u8,
}

/// A fault in some processors' trace, by its first name in Intel's specification updates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Erratum {
    /// A transactional abort just after a branch can give that branch a wrong target.
    Bdm64,
    /// A PSB+ just before TIP.PGE can hold a FUP although tracing is off.
    Bdm70,
    /// OVF can cut a CYC short after its first byte.
    Skd007,
    /// The FUP or TIP.PGE after OVF can be missing.
    Skd010,
    /// A VM entry that stops tracing can put a FUP before its TIP.PGD.
    Skd022,
    /// TIP.PGD can lack its address when a direct branch leaves the address filter.
    Skl014,
    /// A CYC and its MTC can be lost just before PSB. This takes no workaround, as every PSB+
    /// restarts the clock and nothing is calibrated from CYC packets.
    Skl168,
    /// OVF can be followed by a stray TIP.PGD.
    Apl11,
    /// OVF can be followed by a FUP although the address filter has tracing off.
    Apl12,
    /// In a guest whose TSC is offset or scaled, TMA is corrupt and a junk byte follows it.
    Skz84,
}

use Erratum::*;

impl Erratum {
    /// Every one that is known.
    pub const ALL: &[Self] =
        &[Bdm64, Bdm70, Skd007, Skd010, Skd022, Skl014, Skl168, Apl11, Apl12, Skz84];

    /// As Intel writes it.
    pub fn name(self) -> &'static str {
        match self {
            Bdm64 => "BDM64",
            Bdm70 => "BDM70",
            Skd007 => "SKD007",
            Skd010 => "SKD010",
            Skd022 => "SKD022",
            Skl014 => "SKL014",
            Skl168 => "SKL168",
            Apl11 => "APL11",
            Apl12 => "APL12",
            Skz84 => "SKZ84",
        }
    }
}

/// A set of errata, collected from an iterator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Errata(u16);

impl Errata {
    /// What this processor is known to have. Any other, or an unknown one, is taken to have BDM70,
    /// as nearly all do.
    #[doc(hidden)]
    pub fn of(cpu: Option<Cpu>) -> Self {
        let errata: &[Erratum] = match cpu.map_or((0, 0), |cpu| (cpu.family, cpu.model)) {
            // Broadwell.
            (6, 0x3d | 0x47 | 0x4f | 0x56) => &[Bdm64, Bdm70],
            // Skylake to Comet Lake.
            (6, 0x4e | 0x5e | 0x8e | 0x9e | 0xa5 | 0xa6) => {
                &[Bdm70, Skd007, Skd010, Skd022, Skl014, Skl168]
            }
            // Cannon Lake to Rocket Lake.
            (6, 0x66 | 0x7d | 0x7e | 0x8c | 0x8d | 0xa7 | 0xa8) => &[Bdm70, Skd022, Skl014],
            // Alder Lake and later clients.
            (6, 0x97 | 0x9a | 0xaa | 0xac | 0xb5 | 0xb7 | 0xba | 0xbd | 0xbf)
            | (6, 0xc5 | 0xc6 | 0xcc | 0xd5)
            | (18, 1 | 3) => &[Bdm70, Skd022, Apl11],
            // Skylake and Ice Lake servers.
            (6, 0x55 | 0x6a | 0x6c) => &[Bdm70, Skd022, Skl014, Skz84],
            // Sapphire Rapids and later servers.
            (6, 0x8f | 0xad | 0xae | 0xcf) | (19, 1) => &[Bdm70, Skd022, Skz84],
            // Goldmont.
            (6, 0x5c | 0x5f) => &[Apl11, Apl12],
            // Later Atoms.
            (6, 0x7a | 0x86 | 0x96 | 0x9c | 0xaf | 0xb6 | 0xdd) => &[Apl11],
            _ => &[Bdm70],
        };
        errata.iter().copied().collect()
    }

    #[inline]
    #[doc(hidden)]
    pub fn has(self, erratum: Erratum) -> bool {
        self.0 >> erratum as u16 & 1 != 0
    }

    #[doc(hidden)]
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<Erratum> for Errata {
    fn from_iter<I: IntoIterator<Item = Erratum>>(errata: I) -> Self {
        Self(errata.into_iter().fold(0, |set, one| set | 1 << one as u16))
    }
}
