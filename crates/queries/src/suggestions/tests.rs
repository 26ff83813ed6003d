use std::collections::BTreeMap;

use proptest::prelude::*;

use super::Suggestions;
use super::complete::weigh;

/// The fewest edits that turn `typed` into some prefix of `text`.
fn typos(typed: &[char], text: &[char]) -> usize {
    let mut row: Vec<usize> = (0..=text.len()).collect();
    for (done, letter) in typed.iter().enumerate() {
        let mut next = vec![done + 1];
        for (place, other) in text.iter().enumerate() {
            next.push((row[place] + usize::from(letter != other)).min(row[place + 1] + 1).min(next[place] + 1));
        }
        row = next;
    }
    row.into_iter().min().unwrap()
}

fn complete(model: &BTreeMap<String, f32>, prefix: &str, is_fuzzy: bool, most: usize) -> Vec<(Vec<u8>, f32)> {
    let typed: Vec<_> = prefix.to_lowercase().chars().collect();
    let mut found = Vec::new();
    for (text, score) in model {
        let letters: Vec<_> = text.to_lowercase().chars().collect();
        let typos = typos(&typed, &letters);
        if typos <= usize::from(is_fuzzy) {
            let score = weigh(*score, letters.len().abs_diff(typed.len()), typos > 0);
            found.push((if letters == typed { i32::MAX as f32 } else { score }, letters, text));
        }
    }
    found.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| (&a.1, a.2).cmp(&(&b.1, b.2))));
    found.into_iter().take(most).map(|(score, _, text)| (text.clone().into_bytes(), score)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn completions_are_those_of_a_full_search(
        writes in prop::collection::vec(("[abAéÉ]{1,5}", prop::option::weighted(0.8, -1..4i8)), 0..900),
        searches in prop::collection::vec(("[abcÉ]{0,4}", any::<bool>(), 1..12usize), 8),
    ) {
        let (mut dictionary, mut model) = (Suggestions::default(), BTreeMap::new());
        let mut shared = (dictionary.clone(), model.clone());
        for (step, (text, score)) in writes.into_iter().enumerate() {
            if let Some(score) = score {
                dictionary.set(text.as_bytes(), score.into(), b"payload");
                model.insert(text, f32::from(score));
            } else {
                prop_assert_eq!(dictionary.remove(text.as_bytes()), model.remove(&text).is_some());
            }
            if step == 300 {
                shared = (dictionary.clone(), model.clone());
            }
        }
        for (dictionary, model) in [(dictionary, model), shared] {
            prop_assert_eq!(dictionary.count(), model.len());
            for (prefix, is_fuzzy, most) in &searches {
                let found = dictionary.complete(prefix.as_bytes(), *is_fuzzy, *most);
                let found: Vec<_> = found.iter().map(|it| (it.suggestion.text().to_vec(), it.score)).collect();
                prop_assert_eq!(found, complete(&model, prefix, *is_fuzzy, *most));
            }
        }
    }
}
