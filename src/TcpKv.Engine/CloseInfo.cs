using System.Net;
using TcpKv.Engine.Core;

namespace TcpKv.Engine;

/// <summary>What <see cref="FrameHandler.OnClose"/> is told.</summary>
public readonly ref struct CloseInfo
{
    private readonly Connection _connection;

    internal CloseInfo(Connection connection) => _connection = connection;

    /// <summary>Why the connection closed.</summary>
    public CloseReason Reason => _connection.Reason;

    /// <summary>The peer's address, or null if the system no longer knows it.</summary>
    public IPEndPoint? RemoteEndPoint => _connection.RemoteEndPoint;
}
