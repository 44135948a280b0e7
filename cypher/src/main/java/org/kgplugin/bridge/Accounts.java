package org.kgplugin.bridge;

import static org.neo4j.configuration.GraphDatabaseSettings.SYSTEM_DATABASE_NAME;

import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.WeakHashMap;
import org.neo4j.dbms.api.DatabaseManagementService;
import org.neo4j.graphdb.GraphDatabaseService;
import org.neo4j.graphdb.Label;
import org.neo4j.graphdb.Node;
import org.neo4j.graphdb.Transaction;
import org.neo4j.internal.kernel.api.security.AdminActionOnResource;
import org.neo4j.internal.kernel.api.security.AuthSubject;
import org.neo4j.internal.kernel.api.security.PrivilegeAction;
import org.neo4j.internal.kernel.api.security.SecurityContext;
import org.neo4j.internal.kernel.api.security.Segment;
import org.neo4j.kernel.impl.coreapi.InternalTransaction;
import org.neo4j.kernel.internal.GraphDatabaseAPI;
import org.neo4j.storageengine.api.StoreIdProvider;
import org.neo4j.storageengine.api.TransactionIdStore;
import org.neo4j.storageengine.util.StoreIdDecodeUtils;

/** What Neo4j knows of a call's user and database beyond their names, which Cypher does not show. */
final class Accounts {
    private static final Label USER = Label.label("User");
    private static final AdminActionOnResource ASSIGN_ROLES = new AdminActionOnResource(
            PrivilegeAction.ASSIGN_ROLE, AdminActionOnResource.DatabaseScope.ALL, Segment.ALL);
    /** A connection keeps the name that it logged in with, so it must keep the id too. */
    private static final Map<AuthSubject, Optional<Object>> USER_IDS = Collections.synchronizedMap(new WeakHashMap<>());

    private final GraphDatabaseAPI database;
    private final GraphDatabaseAPI system;

    Accounts(GraphDatabaseService database) {
        this.database = (GraphDatabaseAPI) database;
        this.system = (GraphDatabaseAPI)
                part(this.database, DatabaseManagementService.class).database(SYSTEM_DATABASE_NAME);
    }

    Map<String, Object> login(SecurityContext security, Transaction transaction) {
        AuthSubject subject = security.subject();
        var login = new HashMap<String, Object>();
        login.put("user", subject.executingUser());
        login.put("userId", USER_IDS.computeIfAbsent(subject, this::idOf).orElse(null));
        login.put("serverId", storeId(system));
        login.put("storeId", storeId(database));
        login.put("databaseId", database.databaseId().databaseId().uuid().toString());
        login.put("roles", List.copyOf(security.roles()));
        login.put("boosted", security.mode().isOverridden());
        login.put("admin", security.allowsAdminAction(ASSIGN_ROLES).allowsAccess());
        login.put("systemTransaction", part(system, TransactionIdStore.class).getLastCommittedTransactionId());
        login.put("began", ((InternalTransaction) transaction).kernelTransaction().startTime());
        login.put("now", System.currentTimeMillis());
        return login;
    }

    /** The id of each native user, by name. */
    Map<Object, Object> users() {
        var ids = new HashMap<Object, Object>();
        try (Transaction reading = system.beginTx();
                var users = reading.findNodes(USER)) {
            users.forEachRemaining(user -> ids.put(user.getProperty("name"), user.getProperty("id")));
        }
        return ids;
    }

    private Optional<Object> idOf(AuthSubject subject) {
        try (Transaction reading = system.beginTx()) {
            Node user = reading.findNode(USER, "name", subject.executingUser());
            return Optional.ofNullable(user).map(found -> found.getProperty("id"));
        }
    }

    /** As db.info() shows it. */
    private static String storeId(GraphDatabaseAPI of) {
        return StoreIdDecodeUtils.decodeId(part(of, StoreIdProvider.class));
    }

    private static <T> T part(GraphDatabaseAPI of, Class<T> type) {
        return of.getDependencyResolver().resolveDependency(type);
    }
}
