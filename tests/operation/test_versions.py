from copy import deepcopy

from service.store.versions import Version


def written_by_another(version):
    other = Version(version.number, dict(version.writers))
    other.advance()
    return other


def test_a_copy_leads_to_what_was_written_after_it_and_not_to_a_fork():
    ours = Version(0, {})
    ours.advance()
    standby = deepcopy(ours)
    ours.advance()
    assert ours.leads_to(written_by_another(written_by_another(ours)).writers)

    forked = standby
    for _ in range(5):
        forked = written_by_another(forked)
        assert forked.number != ours.number
        assert not ours.leads_to(forked.writers)
