namespace TcpKv.Engine.Core;

/// <summary>A connection goes through these in order, and may jump from any of them to the last.</summary>
internal enum ConnectionState : byte
{
    Open,

    /// <summary>New input is dropped. What was read before is answered, and owed replies are awaited.</summary>
    Finishing,

    /// <summary>The handler is done, and the last output is leaving.</summary>
    Flushing,

    /// <summary>FIN has been sent. Input is dropped until the peer closes too, or a short time has passed.</summary>
    Lingering,

    Closed,
}
