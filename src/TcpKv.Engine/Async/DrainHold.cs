namespace TcpKv.Engine.Async;

/// <summary>Whether a drain keeps the input open only for the running call, which may yet copy a body or start TLS.</summary>
internal enum DrainHold : byte
{
    None,
    Held,

    /// <summary>More has come meanwhile. What the call leaves of it is the peer's next frames, which aren't handled.</summary>
    HeldWithLateInput,
}
