# A Slack app for Countersign. At api.slack.com/apps, choose "Create New App", then "From a manifest".
# docs/guides/slack.md has the rest.
display_information:
  name: Countersign
  description: Allow or deny the tool calls of AI agents.
features:
  bot_user:
    display_name: Countersign
  app_home:
    messages_tab_enabled: true # for direct messages
    messages_tab_read_only_enabled: true
oauth_config:
  scopes:
    bot:
      - chat:write
      # With these two, `countersign doctor` checks that the app is in its channel. They read no message.
      - channels:read
      - groups:read
settings:
  interactivity:
    is_enabled: true
    # Your gateway's address, and the name that the bundle's `channels` gives this app.
    request_url: https://gateway.example.com/v1/channels/slack/slack
