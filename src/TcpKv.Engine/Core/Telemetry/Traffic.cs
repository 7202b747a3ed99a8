namespace TcpKv.Engine.Core;

/// <summary>One thread's share of one port's metrics: plain additions, summed only when they are read.</summary>
internal struct Traffic
{
    public long Requests;
    public long BytesReceived;
    public long BytesSent;
    public long Accepted;
    public long Closed;

    public void Add(in Traffic other)
    {
        Requests += other.Requests;
        BytesReceived += other.BytesReceived;
        BytesSent += other.BytesSent;
        Accepted += other.Accepted;
        Closed += other.Closed;
    }
}

/// <summary>The <see cref="Traffic"/> of each port, by its index. One thread writes, and any may read.</summary>
internal struct TrafficTable()
{
    // Spare rows at each end keep the busy ones off any cache line that another thread's object shares.
    private const int SpareRows = 2;

    private Traffic[] _rows = [];

    public readonly int Ports => Math.Max(0, _rows.Length - (2 * SpareRows));

    public readonly Traffic Total
    {
        get
        {
            Traffic total = default;
            foreach (Traffic row in _rows) total.Add(row);
            return total;
        }
    }

    public ref Traffic Of(int port)
    {
        if (port + (2 * SpareRows) >= _rows.Length) Array.Resize(ref _rows, port + 1 + (2 * SpareRows));
        return ref _rows[SpareRows + port];
    }

    public readonly Traffic Read(int port) => port < Ports ? _rows[SpareRows + port] : default;

    public void Add(in TrafficTable other)
    {
        for (int port = 0; port < other.Ports; port++) Of(port).Add(other.Read(port));
    }
}
