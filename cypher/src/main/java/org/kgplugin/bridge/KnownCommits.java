package org.kgplugin.bridge;

import java.util.HashSet;
import java.util.Set;
import java.util.stream.LongStream;
import org.neo4j.io.pagecache.context.TransactionIdSnapshot;

/** The ids of the commits that the change feed has accounted for. Ids have no gaps, but commits end in any order. */
final class KnownCommits {
    private final Set<Long> afterGap = new HashSet<>();
    private long upTo;

    void add(long id) {
        if (id > upTo) {
            afterGap.add(id);
        }
        while (afterGap.remove(upTo + 1)) {
            upTo++;
        }
    }

    void addAll(TransactionIdSnapshot applied) {
        long firstGap = LongStream.of(applied.notVisibleTransactions()).min().orElse(applied.highestEverSeen() + 1);
        upTo = Math.max(upTo, firstGap - 1);
        afterGap.removeIf(id -> id <= upTo);
        add(upTo);
        unknown(applied).forEach(this::add);
    }

    boolean containsAll(TransactionIdSnapshot applied) {
        return unknown(applied).findAny().isEmpty();
    }

    int countAfterGap() {
        return afterGap.size();
    }

    private LongStream unknown(TransactionIdSnapshot applied) {
        return LongStream.rangeClosed(upTo + 1, applied.highestEverSeen())
                .filter(id -> !afterGap.contains(id))
                .filter(id -> !TransactionIdSnapshot.isNotVisible(applied.notVisibleTransactions(), id));
    }
}
