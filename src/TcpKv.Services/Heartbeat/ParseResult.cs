namespace TcpKv.Services.Heartbeat;

/// <summary>How far <see cref="RequestParser"/> has come with its request.</summary>
internal enum ParseResult
{
    /// <summary>Call again with the bytes that it didn't use, joined to new ones.</summary>
    Incomplete,

    /// <summary>The request has been read to its end, and is a good heartbeat.</summary>
    Complete,

    /// <summary><see cref="RequestParser.Refusal"/> says why. The stream can't be read further.</summary>
    Refused,
}
