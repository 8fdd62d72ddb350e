CREATE TABLE `audit_chains` (
	`tenant_id` text PRIMARY KEY NOT NULL,
	`size` integer NOT NULL,
	`head` text NOT NULL,
	`newest` text NOT NULL,
	`through` integer NOT NULL,
	`sealed_at` text NOT NULL,
	`oldest` integer NOT NULL,
	`pruned_through` integer NOT NULL,
	`pruned_size` integer NOT NULL,
	`pruned_jws` text
);
--> statement-breakpoint
CREATE TABLE `audit_checkpoints` (
	`through` integer PRIMARY KEY NOT NULL,
	`tenant_id` text NOT NULL,
	`after` integer NOT NULL,
	`bytes` integer NOT NULL,
	`round_end` integer NOT NULL,
	`jws` text NOT NULL
);
--> statement-breakpoint
CREATE INDEX `checkpoints_by_tenant` ON `audit_checkpoints` (`tenant_id`);--> statement-breakpoint
CREATE TABLE `audit_progress` (
	`job` text PRIMARY KEY NOT NULL,
	`seq` integer NOT NULL,
	`detail` text
);
--> statement-breakpoint
INSERT INTO `audit_progress` (`job`, `seq`) VALUES ('sealed', 0), ('archived', 0), ('evicted', 0), ('posted', 0);
