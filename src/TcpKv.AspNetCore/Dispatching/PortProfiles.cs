using System.Net;

namespace TcpKv.AspNetCore.Dispatching;

/// <summary>
/// What has been learnt of one port's calls, outside any HTTP request. A connection's first two are kept apart, since
/// a handshake or a login is often the only slow thing that it does.
/// </summary>
internal sealed class PortProfiles(EndPoint endPoint, DispatchReport report)
{
    public const int OpeningCalls = 2;

    private readonly CallProfile[] _byCall = [new(), new(), new()];

    public EndPoint EndPoint => endPoint;

    public DispatchReport Report => report;

    public CallProfile Established => _byCall[OpeningCalls];

    public CallProfile this[int call] => _byCall[call];
}
