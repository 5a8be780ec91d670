use super::*;

#[test]
fn a_sleep_of_the_machine_is_an_absence_and_does_not_move_what_came_before() {
    let (second, hour) = (Duration::from_secs(1), Duration::from_secs(3600));
    let mut vigil = Vigil::new();
    let start = vigil.wall;
    assert_eq!(vigil.advance(Moment::new(second), start + second), None);
    let last_byte = vigil.now();
    assert_eq!(
        vigil.advance(Moment::new(2 * second), start + second + hour),
        Some(hour)
    );
    assert_eq!(vigil.timestamp(last_byte), start + second);
    assert_eq!(vigil.advance(Moment::new(3 * second), start), None);
}
