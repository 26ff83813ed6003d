//! The modules that come with Redis 8, and which of them another server has.

use super::Release;

/// A module that comes with Redis 8. Ruddle has its types and commands built in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Module {
    /// Bloom and cuckoo filters, count-min sketches, top-k lists and t-digests.
    Bloom,
    Json,
    TimeSeries,
    VectorSet,
    Search,
}

impl Module {
    pub const ALL: [Self; 5] = [Self::Bloom, Self::Json, Self::TimeSeries, Self::VectorSet, Self::Search];

    /// As `MODULE LIST` gives them, in the order of [`Self::ALL`].
    pub const NAMES: [&str; 5] = ["bf", "ReJSON", "timeseries", "vectorset", "search"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn named(name: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|module| name.eq_ignore_ascii_case(module.name().as_bytes()))
    }

    /// The version that it reports in Redis 8.8.
    pub fn version(self) -> u32 {
        if self == Self::VectorSet { 1 } else { 80_800 }
    }

    /// The first Redis Stack whose module has the commands and formats of Redis 8.0, and that module's version.
    fn first_in_stack(self) -> Option<(Release, u32)> {
        match self {
            Self::Bloom | Self::Json => Some((Release(7, 2), 20_600)),
            Self::TimeSeries => Some((Release(7, 4), 11_200)),
            Self::Search => Some((Release(7, 4), 21_000)),
            Self::VectorSet => None,
        }
    }
}

/// The modules of one server, each with the release of Redis 8 that it is equal to. An older one does not count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modules([Option<Release>; Module::ALL.len()]);

impl Modules {
    const FIRST: Release = Release(8, 0);

    /// All that come with a release of Redis 8.
    pub const fn all_of(release: Release) -> Self {
        Self([Some(release); Module::ALL.len()])
    }

    pub fn release(self, module: Module) -> Option<Release> {
        self.0[module as usize]
    }

    /// Adds a module whose version is known. That of vector sets says nothing, since they are part of the server.
    pub fn add_version(&mut self, module: Module, version: u32, server: Release) {
        if module == Module::VectorSet {
            return self.add_bundled(module, server);
        }
        let release = Release((version / 10_000).min(99) as u8, (version / 100 % 100) as u8);
        self.add(module, release, module.first_in_stack().is_some_and(|(_, first)| version >= first));
    }

    /// Adds a module that is taken to be the one that came with the server.
    pub fn add_bundled(&mut self, module: Module, server: Release) {
        self.add(module, server, module.first_in_stack().is_some_and(|(first, _)| server >= first));
    }

    fn add(&mut self, module: Module, release: Release, is_recent_enough: bool) {
        if release >= Self::FIRST || is_recent_enough {
            self.0[module as usize] = Some(release.max(Self::FIRST));
        }
    }
}
