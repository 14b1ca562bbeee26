//! Conversion of lists between domain types and DTOs.

pub(super) fn convert_all<T, U: From<T>>(values: Vec<T>) -> Vec<U> {
    values.into_iter().map(U::from).collect()
}
