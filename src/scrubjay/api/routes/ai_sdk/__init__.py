"""The Vercel AI SDK's UI message stream, as `useChat` calls it."""
