//! What makes the order of a table's items unpredictable, or the same in several processes.

use std::hash::BuildHasher;
use std::sync::OnceLock;

use foldhash::SharedSeed;
use foldhash::quality::{FixedState, SeedableRandomState};

struct Seed {
    hasher: SeedableRandomState,
    /// The digest of the text that it was made from, if any.
    given: Option<u64>,
}

static SEED: OnceLock<Seed> = OnceLock::new();

#[inline]
fn seed() -> &'static Seed {
    SEED.get_or_init(|| Seed { hasher: SeedableRandomState::random(), given: None })
}

/// Orders all tables as any process does that was given the same text. Fails once a key has been hashed in another way.
#[must_use]
pub fn fix_seed(text: &[u8]) -> bool {
    static SHARED: OnceLock<SharedSeed> = OnceLock::new();
    let digest = FixedState::default().hash_one(text);
    let seed = SEED.get_or_init(|| {
        let shared = SHARED.get_or_init(|| SharedSeed::from_u64(digest));
        Seed { hasher: SeedableRandomState::with_seed(digest, shared), given: Some(digest) }
    });
    seed.given == Some(digest)
}

#[inline]
pub(super) fn hasher() -> &'static SeedableRandomState {
    &seed().hasher
}

/// For a new table. With a fixed seed all have the same, since servers make their tables in different orders.
pub(super) fn salt() -> u64 {
    seed().given.unwrap_or_else(|| fastrand::u64(..))
}
