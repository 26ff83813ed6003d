//! The clauses that search vectors.

use super::clauses::Named;
use super::parser::Parser;
use super::scanner::{Result, parse_number};
use super::{HybridPolicy, Kind, Reach, VectorClause};

/// Each is a search of its own.
const MOST_CLAUSES: usize = 64;

fn parse_count(text: &[u8]) -> Option<usize> {
    str::from_utf8(text).ok()?.parse().ok()
}

impl Parser<'_> {
    /// Reads the parameter that holds the vector, and returns the number of the new clause.
    fn add_clause(&mut self, named: Named, reach: Reach) -> Result<usize> {
        let field = self.field_of_kind(named, "VECTOR")?.ok_or_else(|| self.scanner.syntax_error())?;
        self.scanner.skip_spaces();
        let start = self.scanner.at;
        if self.vectors.len() == MOST_CLAUSES {
            return Err(self.scanner.error_at(start, format!("The query has more than {MOST_CLAUSES} vector clauses")));
        }
        let blob = self.parameter()?.to_vec();
        let parameter = self.scanner.text[start + 1..self.scanner.at].to_vec();
        let (distance_name, ef_runtime, epsilon, policy, batch_size) = Default::default();
        let clause =
            VectorClause { field, reach, blob, parameter, distance_name, ef_runtime, epsilon, policy, batch_size };
        self.vectors.push(clause);
        Ok(self.vectors.len() - 1)
    }

    /// Reads what follows `@field:[VECTOR_RANGE`.
    pub fn vector_range(&mut self, named: Named) -> Result<Kind> {
        let radius =
            self.value_as("Invalid radius for a vector range", |text| parse_number(text).filter(|it| *it >= 0.0))?;
        self.add_clause(named, Reach::Within(radius)).map(Kind::Listed)
    }

    /// Reads `[KNN ...]` and its attributes.
    pub fn nearest(&mut self) -> Result {
        self.scanner.expect("[")?;
        if !self.scanner.accept_keyword("KNN") {
            return Err(self.scanner.syntax_error());
        }
        let count = self.value_as("Syntax error: expected the number of neighbours", parse_count)?;
        self.scanner.expect("@")?;
        let named = self.field_name(self.scanner.at - 1)?;
        let number = self.add_clause(named, Reach::Nearest(count))?;
        while !self.scanner.accept("]") {
            let (start, name) = (self.scanner.at, self.scanner.word().to_ascii_uppercase());
            if name.is_empty()
                || !self.vector_attribute(number, if name == b"AS" { b"YIELD_DISTANCE_AS" } else { &name })?
            {
                return Err(self.scanner.error_at(start, "Syntax error"));
            }
        }
        if self.is_at_attributes() {
            self.each_attribute(|parser, name| parser.vector_attribute(number, name))?;
        }
        let clause = &mut self.vectors[number];
        let field = &self.syntax.schema.fields[clause.field].name;
        clause.distance_name.get_or_insert_with(|| [b"__", &field[..], b"_score"].concat());
        Ok(())
    }

    /// Reads the value of a clause's attribute. Returns false if it has none of that name.
    pub fn vector_attribute(&mut self, number: usize, name: &[u8]) -> Result<bool> {
        const INVALID: &str = "Error parsing vector similarity parameters: Invalid value was given";
        let positive = |text: &[u8]| parse_count(text).filter(|&count| count > 0);
        match (name, self.vectors[number].reach) {
            (b"YIELD_DISTANCE_AS", _) => {
                self.scanner.skip_spaces();
                let (start, name) = (self.scanner.at, self.value()?.into_owned());
                if self.syntax.schema.find(&name).is_some() {
                    return Err(self.scanner.error_at(start, "The distance's name already exists in schema"));
                } else if self.vectors.iter().any(|clause| clause.distance_name.as_ref() == Some(&name)) {
                    return Err(self.scanner.error_at(start, "The distance's name was specified more than once"));
                }
                self.vectors[number].distance_name = Some(name);
            }
            (b"EPSILON", Reach::Within(_)) => {
                let epsilon = self.value_as(INVALID, |text| parse_number(text).filter(|it| *it > 0.0))?;
                self.vectors[number].epsilon = Some(epsilon);
            }
            (b"EF_RUNTIME", Reach::Nearest(_)) => {
                self.vectors[number].ef_runtime = Some(self.value_as(INVALID, positive)?)
            }
            (b"BATCH_SIZE", Reach::Nearest(_)) => {
                self.vectors[number].batch_size = Some(self.value_as(INVALID, positive)?)
            }
            (b"HYBRID_POLICY", Reach::Nearest(_)) => {
                let policy = self.value_as(INVALID, |text| match &text.to_ascii_uppercase()[..] {
                    b"BATCHES" => Some(HybridPolicy::Batches),
                    b"ADHOC_BF" => Some(HybridPolicy::BruteForce),
                    _ => None,
                })?;
                self.vectors[number].policy = Some(policy);
            }
            // It divides the neighbours among shards, and one server is the only shard.
            (b"SHARD_K_RATIO", Reach::Nearest(_)) => {
                self.value_as(INVALID, |text| parse_number(text).filter(|&ratio| ratio > 0.0 && ratio <= 1.0))?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}
