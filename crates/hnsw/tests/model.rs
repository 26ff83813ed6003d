//! Graphs and indexes against plain lists of vectors.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use ruddle_heap::take_metered;
use ruddle_hnsw::{Algorithm, BadGraph, Element, Graph, Index, Loader, Metric, Neighbor, Space, Vector};

const ELEMENTS: [Element; 7] =
    [Element::F32, Element::F64, Element::F16, Element::Bf16, Element::I8, Element::U8, Element::Q8];
const METRICS: [Metric; 3] = [Metric::L2, Metric::InnerProduct, Metric::Cosine];
const HNSW: Algorithm = Algorithm::Hnsw { m: 8, ef_construction: 64 };

fn space(dimension: usize) -> Space {
    Space::new(dimension, Element::F32, Metric::L2).unwrap()
}

/// Few `steps` make many copies and ties.
fn random_vector(space: &Space, random: &mut Rng, steps: i32) -> Vector {
    let values: Vec<f64> = (0..space.dimension()).map(|_| (random.i32(0..steps) - steps / 2).into()).collect();
    space.vector_from_f64(&values).unwrap()
}

fn lists(graph: &Graph) -> Vec<Vec<Vec<u32>>> {
    let of = |node| (0..=graph.level(node)).map(|layer| graph.links(node, layer).to_vec()).collect();
    (0..graph.len() as u32).map(of).collect()
}

/// Loading also checks that links are distinct, go both ways and stay in their layer.
fn reloaded(graph: &Graph) -> Graph {
    let mut loader = Loader::new(*graph.space(), graph.m());
    for node in 0..graph.len() as u32 {
        loader.push(&graph.vector(node), graph.level(node)).unwrap();
    }
    for (node, layers) in lists(graph).iter().enumerate() {
        for (layer, links) in layers.iter().enumerate() {
            loader.set_links(node as u32, layer, links).unwrap();
        }
    }
    loader.finish().unwrap()
}

fn assert_connected(graph: &Graph) {
    for layer in 0..=graph.max_level() {
        let mut unseen: BTreeSet<u32> = (0..graph.len() as u32).filter(|&node| graph.level(node) >= layer).collect();
        let mut stack = Vec::from_iter(unseen.pop_first());
        while let Some(node) = stack.pop() {
            stack.extend(graph.links(node, layer).iter().filter(|link| unseen.remove(link)));
        }
        assert!(unseen.is_empty(), "layer {layer} has fallen apart");
    }
}

#[test]
fn distances_follow_their_definitions() {
    let mut random = Rng::with_seed(1);
    for (element, metric) in ELEMENTS.into_iter().flat_map(|element| METRICS.map(|metric| (element, metric))) {
        for dimension in [1, 3, 16, 33, 48, 100, 209] {
            let space = Space::new(dimension, element, metric).unwrap();
            let (a, b) = (random_vector(&space, &mut random, 200), random_vector(&space, &mut random, 200));
            let (x, y) = (space.values(&a), space.values(&b));
            let dot = |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
            let (expected, scale) = match metric {
                Metric::L2 => (dot(&x, &x) + dot(&y, &y) - 2.0 * dot(&x, &y), dot(&x, &x) + dot(&y, &y)),
                Metric::InnerProduct => (1.0 - dot(&x, &y), dot(&x, &x) + dot(&y, &y)),
                Metric::Cosine => (1.0 - dot(&x, &y) / (dot(&x, &x) * dot(&y, &y)).sqrt().max(1e-9), 1.0),
            };
            assert!((space.distance(&a, &b) - expected).abs() <= 1e-5 * scale, "{space:?}");
            assert_eq!(space.distance(&a, &b), space.distance(&b, &a), "{space:?}");
        }
    }
    let bits = Space::new(4, Element::Binary, Metric::Cosine).unwrap();
    let [a, b] = [[1.0, -1.0, 0.0, 2.0], [1.0, 1.0, -3.0, 2.0]].map(|values| bits.vector_from_f32(&values).unwrap());
    assert_eq!((bits.distance(&a, &b), bits.values(&a)), (0.5, vec![1.0, -1.0, -1.0, 1.0]));
}

#[test]
fn a_graph_stays_whole_and_a_reloaded_one_changes_alike() {
    let shapes = [(2, 2, 1000), (2, 8, 1), (4, 3, 2), (4, 40, 1000), (16, 8, 3), (40, 60, 1000), (3, 20, 1000)];
    for (seed, (m, dimension, steps)) in shapes.into_iter().enumerate() {
        let mut random = Rng::with_seed(seed as u64);
        let space = Space::new(dimension, ELEMENTS[seed], METRICS[seed % 3]).unwrap();
        let (mut graph, mut model) = (Graph::new(space, m), Vec::new());
        for share_of_inserts in [0.9, 0.9, 0.5, 0.5, 0.2, 0.1, 0.0, 0.6] {
            let (snapshot, before, mut replica) = (graph.clone(), lists(&graph), reloaded(&graph));
            for _ in 0..200 {
                if random.f32() < share_of_inserts {
                    let (vector, seed) = (random_vector(&space, &mut random, steps), random.u64(..));
                    assert_eq!(graph.insert(&vector, seed, 20) as usize, model.len());
                    replica.insert(&vector, seed, 20);
                    model.push(vector);
                } else if !model.is_empty() {
                    let node = random.usize(..model.len());
                    graph.swap_remove(node as u32);
                    replica.swap_remove(node as u32);
                    model.swap_remove(node);
                }
            }
            assert_eq!((0..graph.len() as u32).map(|node| graph.vector(node)).collect::<Vec<_>>(), model);
            assert_eq!(lists(&graph), lists(&replica));
            assert_eq!(lists(&snapshot), before);
            assert_connected(&graph);
        }
    }
}

#[test]
fn a_loader_refuses_bad_links() {
    let load = |lists: &[(u32, usize, &[u32])]| {
        let mut loader = Loader::new(space(1), 4);
        for level in [1, 0] {
            loader.push(&space(1).vector_from_f32(&[1.0]).unwrap(), level)?;
        }
        for &(node, layer, links) in lists {
            loader.set_links(node, layer, links)?;
        }
        loader.finish().map(|graph| graph.len())
    };
    assert_eq!(load(&[(0, 0, &[1]), (1, 0, &[0])]), Ok(2));
    assert_eq!(load(&[(0, 0, &[1])]), Err(BadGraph));
    assert_eq!(load(&[(0, 0, &[0])]), Err(BadGraph));
    assert_eq!(load(&[(0, 0, &[2])]), Err(BadGraph));
    assert_eq!(load(&[(0, 1, &[1])]), Err(BadGraph));
    assert_eq!(load(&[(0, 0, &[1, 1]), (1, 0, &[0])]), Err(BadGraph));
}

#[test]
fn a_loader_checks_long_lists_too() {
    for (leaves_of_hub, expected) in [(300, Ok(301)), (299, Err(BadGraph))] {
        let mut loader = Loader::new(space(1), 4);
        for _ in 0..=300 {
            loader.push(&space(1).vector_from_f32(&[1.0]).unwrap(), 0).unwrap();
        }
        loader.set_links(0, 0, &Vec::from_iter(1..=leaves_of_hub)).unwrap();
        (1..=300).for_each(|leaf| loader.set_links(leaf, 0, &[0]).unwrap());
        assert_eq!(loader.finish().map(|graph| graph.len()), expected);
    }
}

#[test]
fn an_index_finds_what_a_plain_search_finds() {
    for (algorithm, least_recall) in [(Algorithm::Flat, 1.0), (HNSW, 0.97)] {
        let (space, mut random) = (space(8), Rng::with_seed(2));
        let (mut index, mut model) = (Index::new(space, algorithm), BTreeMap::new());
        for _ in 0..8000 {
            let id = random.u32(..1500);
            if random.u8(..4) == 0 {
                assert_eq!(index.remove(id), model.remove(&id).is_some());
            } else {
                model.insert(id, random_vector(&space, &mut random, 10_000));
                index.insert(id, &model[&id]);
            }
        }
        assert!((0..1600).all(|id| index.vector(id).as_ref() == model.get(&id)));
        let mut hits = [0; 3];
        for _ in 0..40 {
            let query = random_vector(&space, &mut random, 10_000);
            let mut all: Vec<_> =
                model.iter().map(|(&id, vector)| Neighbor { id, distance: space.distance(&query, vector) }).collect();
            all.sort_by(|a, b| a.distance.total_cmp(&b.distance));
            let admitted: Vec<_> = all.iter().copied().filter(|it| it.id % 7 == 0).take(10).collect();
            assert_eq!(index.nearest_exact(&query, 10, None), all[..10]);
            assert_eq!(index.nearest_among(&query, 10, &mut (0..2000).step_by(7)), admitted);
            let searches = [
                (index.nearest(&query, 10, 30, None), &all[..10]),
                (index.nearest(&query, 10, 10, Some(&mut |id| id % 7 == 0)), &admitted[..]),
                (index.within(&query, all[99].distance, 0.01, None), &all[..100]),
            ];
            for (hits, (found, expected)) in hits.iter_mut().zip(searches) {
                assert!(found.len() <= expected.len() && found.is_sorted_by_key(|it| it.distance));
                *hits += found.iter().filter(|it| expected.contains(it)).count() * 100 / expected.len();
            }
        }
        assert!(hits.iter().all(|&hits| hits as f64 >= least_recall * 4000.0), "{hits:?}");
    }
}

#[test]
fn memory_is_counted_and_follows_the_number_of_vectors() {
    let (space, mut random) = (space(32), Rng::with_seed(3));
    take_metered();
    let mut index = Index::new(space, HNSW);
    let mut fill = |index: &mut Index| {
        (0..1000).for_each(|id| index.insert(id, &random_vector(&space, &mut random, 100)));
        index.heap_size()
    };
    let size = fill(&mut index);
    assert_eq!(take_metered(), size as isize);
    for _ in 0..3 {
        assert!(fill(&mut index) < size + size / 50);
    }
    assert!((10..1000).all(|id| index.remove(id)));
    assert!(index.heap_size() < size / 20);
    assert_eq!(take_metered(), index.heap_size() as isize - size as isize);
}

#[test]
fn a_write_beside_a_clone_copies_a_few_blocks() {
    let (space, mut random) = (space(128), Rng::with_seed(4));
    let mut graph = Graph::new(space, 4);
    for seed in 0..10_000 {
        graph.insert(&random_vector(&space, &mut random, 100), seed, 4);
    }
    let snapshot = graph.clone();
    take_metered();
    graph.swap_remove(17);
    graph.insert(&snapshot.vector(17), 17, 4);
    assert!((take_metered() as usize) < snapshot.heap_size() / 10);
}
