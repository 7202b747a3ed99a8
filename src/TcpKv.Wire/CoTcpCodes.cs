namespace TcpKv.Wire;

/// <summary>What a CoTCP request asks for.</summary>
public enum CoTcpRequestCode : byte
{
    /// <summary>Payload: key length and key. Answered with the value, or with NOT_FOUND.</summary>
    Read = 1,

    /// <summary>Payload: key length, key and value. Answered with an empty OK.</summary>
    Write = 2,

    /// <summary>Payload: key length and key. Answered with an empty OK, or with NOT_FOUND.</summary>
    Delete = 3,

    /// <summary>Any payload, which the reply repeats.</summary>
    Echo = 4,

    /// <summary>Payload: key length, key, a <see cref="CoTcpExpiry"/> and value. Answered with an empty OK.</summary>
    WriteExpiring = 5,

    /// <summary>Payload: key length and key. Starts the key's sliding time anew. Answered with an empty OK, or with NOT_FOUND.</summary>
    Touch = 6,
}

/// <summary>How a CoTCP request ended.</summary>
public enum CoTcpReplyCode : byte
{
    /// <summary>The request took effect.</summary>
    Ok = 0,

    /// <summary>The store has no such key.</summary>
    NotFound = 1,

    /// <summary>The request had no effect. The payload is UTF-8 text that says why.</summary>
    Error = 2,
}
