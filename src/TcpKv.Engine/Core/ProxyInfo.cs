using System.Net;

namespace TcpKv.Engine.Core;

/// <summary>What a PROXY header says. An address is null if the header doesn't give it, and then the socket's own stands.</summary>
internal sealed record ProxyInfo(IPEndPoint? Client, IPEndPoint? Destination, IReadOnlyList<ProxyField> Fields);
