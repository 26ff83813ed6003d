//! The parameters of a `VECTOR` field.

use ruddle_engine::prelude::*;
use ruddle_fulltext::query::parse_number;
use ruddle_hnsw::{Algorithm, Element, MAX_DIMENSION, MAX_M, Metric, Space};

use crate::arguments::{Arguments, named_error};

const ELEMENTS: [(&str, Element); 6] = [
    ("FLOAT32", Element::F32),
    ("FLOAT64", Element::F64),
    ("FLOAT16", Element::F16),
    ("BFLOAT16", Element::Bf16),
    ("INT8", Element::I8),
    ("UINT8", Element::U8),
];

const METRICS: [(&str, Metric); 3] = [("L2", Metric::L2), ("IP", Metric::InnerProduct), ("COSINE", Metric::Cosine)];

/// Each write of a vector takes time in proportion to this, under the index's lock.
const LARGEST_EF_CONSTRUCTION: usize = 4096;

#[derive(Clone, Copy)]
pub struct VectorSpec {
    pub space: Space,
    pub algorithm: Algorithm,
    pub ef_runtime: usize,
    pub epsilon: f64,
}

fn choose<T: Copy>(choices: &[(&str, T)], word: &[u8]) -> Option<T> {
    choices.iter().find(|(name, _)| word.is(name)).map(|choice| choice.1)
}

fn name_of<T: PartialEq>(choices: &[(&'static str, T)], chosen: T) -> &'static str {
    choices.iter().find(|choice| choice.1 == chosen).map_or("", |choice| choice.0)
}

impl VectorSpec {
    /// Reads what follows `VECTOR`.
    pub fn parse(rest: &mut Options) -> Result<Self> {
        let is_graph = match rest.value_of("vector similarity algorithm")? {
            name if name.is("HNSW") || name.is("FLAT") => name.is("HNSW"),
            name if name.is("SVS-VAMANA") => return Err(Error::new("SVS-VAMANA is not supported: use HNSW or FLAT")),
            name => return Err(named_error("Bad arguments for vector similarity algorithm: Unknown argument", name)),
        };
        let (pairs, []) = rest.list_of("vector similarity number of parameters")?.as_chunks() else {
            return Err(Error::new("Bad number of arguments for vector similarity index: expected an even number"));
        };
        let (mut element, mut dimension, mut metric) = (None, None, None);
        let (mut m, mut ef_construction, mut ef_runtime, mut epsilon) = (16, 200, 10, 0.01);
        for &[name, value] in pairs {
            let invalid = || named_error("Bad arguments for vector similarity index: invalid value for", name);
            let count = |least: usize, most: usize| {
                value.at_least(least, invalid()).ok().filter(|&it| it <= most).ok_or_else(invalid)
            };
            match (&name.to_ascii_uppercase()[..], is_graph) {
                (b"TYPE", _) => element = Some(choose(&ELEMENTS, value).ok_or_else(invalid)?),
                (b"DISTANCE_METRIC", _) => metric = Some(choose(&METRICS, value).ok_or_else(invalid)?),
                (b"DIM", _) => dimension = Some(count(1, MAX_DIMENSION)?),
                // They only say how to reserve memory, which grows in small blocks here.
                (b"INITIAL_CAP" | b"BLOCK_SIZE", _) => _ = count(0, usize::MAX)?,
                (b"M", true) => m = count(1, MAX_M)?,
                (b"EF_CONSTRUCTION", true) => ef_construction = count(1, LARGEST_EF_CONSTRUCTION)?,
                (b"EF_RUNTIME", true) => ef_runtime = count(1, usize::MAX)?,
                (b"EPSILON", true) => epsilon = parse_number(value).filter(|&it| it > 0.0).ok_or_else(invalid)?,
                _ => return Err(named_error("Bad arguments for vector similarity index: Unknown argument", name)),
            }
        }
        let missing =
            |name| Error::text(format!("Missing mandatory parameter: cannot create a vector index without {name}"));
        let (element, metric) =
            (element.ok_or_else(|| missing("TYPE"))?, metric.ok_or_else(|| missing("DISTANCE_METRIC"))?);
        let space =
            dimension.and_then(|dimension| Space::new(dimension, element, metric)).ok_or_else(|| missing("DIM"))?;
        let algorithm = if is_graph { Algorithm::Hnsw { m, ef_construction } } else { Algorithm::Flat };
        Ok(Self { space, algorithm, ef_runtime, epsilon })
    }

    pub fn element_name(&self) -> &'static str {
        name_of(&ELEMENTS, self.space.element())
    }

    pub fn metric_name(&self) -> &'static str {
        name_of(&METRICS, self.space.metric())
    }
}
