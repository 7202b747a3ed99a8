namespace TcpKv.Wire;

/// <summary>What the bytes at the start of a KV stream hold.</summary>
public enum KvFrameStatus
{
    /// <summary>A whole, well-formed frame.</summary>
    Complete,

    /// <summary>The start of a frame, or nothing. Try again with more input.</summary>
    Incomplete,

    /// <summary>The first byte is no opcode of this direction. The stream can't be read further.</summary>
    UnknownOpcode,

    /// <summary>The declared body is longer than any request. The stream can't be read further.</summary>
    BodyTooLong,

    /// <summary>The key and value lengths don't add up to the body length. The stream can't be read further.</summary>
    LengthMismatch,
}
