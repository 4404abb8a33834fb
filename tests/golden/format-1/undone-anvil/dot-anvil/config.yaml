project_name: 'ann'
project_id: '39ca995b-cc77-4198-b543-887e69d0ead6'
db_path: state.db
events_path: events.jsonl
llm_provider:                       # blank = agent-sdk
llm_fallback: false                 # env auto-detect also requires llm_allow_api: true
llm_allow_api: false                # explicit permission for any API provider
jev:
  enabled: false                   # no key lookup or calls while disabled
  capabilities: []                 # explicitly enable only the advice you want
  model: jev-1.13.0                 # pinned; no automatic model upgrades
  api_key_env: TYPESAFE_API_KEY     # environment reference, never a literal key
  timeout_seconds: 5
llm_reasoning_effort: medium        # codex/openai: low|medium|high|xhigh|max
openai_reasoning_budget: 0          # additional Responses output tokens; explicit opt-in
llm_tier:                           # Claude only: opus|sonnet|haiku
llm_model:                          # explicit model id (overrides tier)
bedrock_region:                     # e.g. "us-east-1"
bedrock_profile:                    # named profile from ~/.aws/credentials
custom_base_url:                    # e.g. "http://localhost:8000/v1"
custom_api_key_env:                 # e.g. "OPENROUTER_API_KEY"
default_lease_minutes: 240
default_heartbeat_minutes: 5
max_claim_age_multiplier: 4
accept_rate_floor: 0.80
needs_review_cap: 10
accept_rate_window_days: 7
bundle_max_tasks: 12
bundle_max_serial_stages: 6
git_ops_mode: auto
durability: relaxed
events_storage: git
branch_prefix: agent
crossPrdGuard: warn
auto_expand: true
auto_expand_threshold: 4
fast_lane_complexity_max: 2
fast_lane_blast_radius_max: 2
strict_evidence: false
sync_github_enabled: false
sync_github_conflict_strategy: prompt  # local_wins | remote_wins | prompt | manual_merge
