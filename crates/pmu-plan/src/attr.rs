//! The fields of [perf_event_open(2)](https://man7.org/linux/man-pages/man2/perf_event_open.2.html)
//! that say what to count. When and where to count is left to whoever opens it.

use pmu_format::{Access, Config, Modifier, Modifiers};

/// The bit of Intel's `any` term.
pub(crate) const ANY_THREAD: u64 = 1 << 21;

/// What an event leaves out: the `exclude_*` bits of `perf_event_attr`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[expect(missing_docs, reason = "the fields are the kernel's")]
pub struct Exclude {
    pub user: bool,
    pub kernel: bool,
    pub hv: bool,
    pub idle: bool,
    pub host: bool,
    pub guest: bool,
}

/// The fields of `perf_event_attr` that say what to count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Attr {
    /// `type`.
    pub kind: u32,
    /// `config` to `config4`. A breakpoint's address and length are `config1` and `config2`.
    pub config: Config,
    /// `bp_type`.
    pub access: Access,
    /// The `exclude_*` bits.
    pub exclude: Exclude,
    /// `precise_ip`.
    pub precise: u8,
    /// `pinned`.
    pub pinned: bool,
    /// `exclusive`.
    pub exclusive: bool,
}

impl Attr {
    /// `PERF_TYPE_HARDWARE`.
    pub const HARDWARE: u32 = 0;
    /// `PERF_TYPE_SOFTWARE`.
    pub const SOFTWARE: u32 = 1;
    /// `PERF_TYPE_TRACEPOINT`.
    pub const TRACEPOINT: u32 = 2;
    /// `PERF_TYPE_HW_CACHE`.
    pub const CACHE: u32 = 3;
    /// `PERF_TYPE_RAW`.
    pub const RAW: u32 = 4;
    /// `PERF_TYPE_BREAKPOINT`.
    pub const BREAKPOINT: u32 = 5;

    /// The software event that counts nothing, and is opened for its times.
    pub const DUMMY: Self = Self::new(Self::SOFTWARE, 9);

    /// The same in user mode alone, which any user may open.
    pub const USER_DUMMY: Self = {
        let mut attr = Self::DUMMY;
        attr.exclude.kernel = true;
        attr.exclude.hv = true;
        attr
    };

    /// An event of this type and config that excludes nothing.
    pub const fn new(kind: u32, config: u64) -> Self {
        Self {
            kind,
            config: Config::new(config),
            access: Access { read: false, write: false, execute: false },
            exclude: Exclude {
                user: false,
                kernel: false,
                hv: false,
                idle: false,
                host: false,
                guest: false,
            },
            precise: 0,
            pinned: false,
            exclusive: false,
        }
    }

    /// The first config word.
    pub fn code(&self) -> u64 {
        self.config.words()[0]
    }

    /// Whether this is a hardware or cache event that the driver maps to one of its own.
    pub fn is_generic(&self) -> bool {
        matches!(self.kind, Self::HARDWARE | Self::CACHE)
    }

    /// Whether this is `cpu-clock` or `task-clock`, which count every mode whatever they exclude.
    #[inline]
    pub fn is_clock(&self) -> bool {
        self.kind == Self::SOFTWARE && self.code() < 2
    }

    /// The bits that are set, by the kernel's names, sorted.
    pub fn flags(&self) -> impl Iterator<Item = &'static str> + use<> {
        let Exclude { user, kernel, hv, idle, host, guest } = self.exclude;
        let flags = [
            (guest, "exclude_guest"),
            (host, "exclude_host"),
            (hv, "exclude_hv"),
            (idle, "exclude_idle"),
            (kernel, "exclude_kernel"),
            (user, "exclude_user"),
            (self.exclusive, "exclusive"),
            (self.pinned, "pinned"),
            (self.precise == 1, "precise_ip=1"),
            (self.precise == 2, "precise_ip=2"),
            (self.precise == 3, "precise_ip=3"),
        ];
        flags.into_iter().filter_map(|(set, name)| set.then_some(name))
    }

    pub(crate) fn apply(&mut self, modifiers: Modifiers) {
        use Modifier::*;
        let has = |modifier| modifiers.has(modifier);
        let some_level = has(User) || has(Kernel) || has(Hypervisor);
        self.exclude = Exclude {
            user: some_level && !has(User),
            kernel: some_level && !has(Kernel),
            hv: some_level && !has(Hypervisor),
            idle: has(NonIdle),
            host: has(Guest) && !has(Host),
            guest: has(Host) && !has(Guest),
        };
        self.precise = modifiers.precise();
        self.pinned = has(Pinned);
        self.exclusive = has(Exclusive);
    }
}
