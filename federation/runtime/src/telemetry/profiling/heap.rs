//! Reports the allocations that the allocator has sampled.

use std::io::Read;

use flate2::read::GzDecoder;
use prost::Message;
use tower::BoxError;

use super::format::Profile;

/// The frames that pprof is told to drop. It would otherwise attribute every byte to the sampler's innermost function.
const ALLOCATOR_FRAMES: &str =
    "(__rustc::)?__rust_(alloc|alloc_zeroed|realloc)|<?(pprof_alloc|alloc::alloc|alloc::raw_vec)::.*";

pub(super) fn report() -> Result<Vec<u8>, BoxError> {
    let mut profile = Vec::new();
    GzDecoder::new(&pprof_alloc::generate_pprof()?[..]).read_to_end(&mut profile)?;
    // Protobuf messages merge when they are joined, which keeps the fields that our type lacks.
    let drop_frames = Profile::decode(&profile[..])?.strings.len().try_into()?;
    Profile { strings: vec![ALLOCATOR_FRAMES.into()], drop_frames, ..Profile::default() }.encode(&mut profile)?;
    Ok(profile)
}
