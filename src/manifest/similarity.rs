//! Finds the most similar valid name, for "did you mean" hints.

/// Bounds the cost of a comparison. No valid name is longer.
const MAX_COMPARED_CHARS: usize = 255;
const MAX_EDIT_DISTANCE: usize = 2;

/// The entry of `names` that is most similar to `input`, if any is similar.
pub fn find_similar_name<'a>(
    input: &str,
    names: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let input = normalize_name(input);
    let scored_names = names
        .into_iter()
        .filter_map(|name| Some((measure_distance(&input, &normalize_name(name))?, name)));
    scored_names.min().map(|(_, name)| name)
}

/// The edit distance between `input` and `name`, if it is at most 2 and at most a third of the
/// longer length, or if `input` is at least the first half of `name`.
fn measure_distance(input: &str, name: &str) -> Option<usize> {
    let (input_length, name_length) = (input.chars().count(), name.chars().count());
    let length_difference = input_length.abs_diff(name_length);
    if name.starts_with(input) && input_length >= length_difference.max(3) {
        return Some(length_difference);
    }
    let max_distance = MAX_EDIT_DISTANCE.min(input_length.max(name_length) / 3);
    (length_difference <= max_distance)
        .then(|| strsim::osa_distance(input, name))
        .filter(|distance| *distance <= max_distance)
}

fn normalize_name(name: &str) -> String {
    let characters =
        name.chars().take(MAX_COMPARED_CHARS).filter(|character| !"-_".contains(*character));
    characters.flat_map(char::to_lowercase).collect()
}
