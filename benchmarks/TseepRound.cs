using System.Net.Sockets;
using BenchmarkDotNet.Attributes;
using Microsoft.Extensions.DependencyInjection;
using TcpKv.Engine;
using TcpKv.Testing;
using TcpKv.Wire;

namespace TcpKv.Benchmarks;

/// <summary>
/// tseep's round over loopback: a READ, then a WRITE of 255 bytes, with every client's request in flight at once.
/// The server runs in the benchmark's process and the clients allocate nothing, so the allocations are the server's.
/// </summary>
public class TseepRound
{
    private const int Clients = 32;

    private readonly byte[] _reply = new byte[KvFrame.MaxReplyBytes];
    private TestServer _server = null!;
    private Client[] _clients = [];

    [Benchmark(Baseline = true, OperationsPerInvoke = Clients)]
    public void Kestrel() => Round();

    [Benchmark(OperationsPerInvoke = Clients)]
    public void KestrelInline() => Round();

    [Benchmark(OperationsPerInvoke = Clients)]
    public void ThreadPerConnection() => Round();

    [Benchmark(OperationsPerInvoke = Clients)]
    public void EventLoop() => Round();

    [Benchmark(OperationsPerInvoke = Clients)]
    public void EventLoopInline() => Round();

    [Benchmark(OperationsPerInvoke = Clients), OperatingSystemsFilter(true, OS.Linux)]
    public void MultiLoop() => Round();

    [Benchmark(OperationsPerInvoke = Clients), OperatingSystemsFilter(true, OS.Linux)]
    public void IoUring() => Round();

    [GlobalSetup(Target = nameof(Kestrel))]
    public void StartKestrel() => Start(Contenders.Kestrel, Threads.Pool);

    [GlobalSetup(Target = nameof(KestrelInline))]
    public void StartKestrelInline() => Start(Contenders.KestrelInline, Threads.RuntimeSockets);

    [GlobalSetup(Target = nameof(ThreadPerConnection))]
    public void StartThreadPerConnection() => Start(Contenders.ThreadPerConnection, Threads.Own);

    [GlobalSetup(Target = nameof(EventLoop))]
    public void StartEventLoop() => Start(Contenders.EventLoop, Threads.Pool);

    [GlobalSetup(Target = nameof(EventLoopInline))]
    public void StartEventLoopInline() => Start(Contenders.EventLoopInline, Threads.RuntimeSockets);

    [GlobalSetup(Target = nameof(MultiLoop))]
    public void StartMultiLoop() => Start(Contenders.MultiLoop, Threads.Own);

    [GlobalSetup(Target = nameof(IoUring))]
    public void StartIoUring() => Start(Contenders.IoUring, Threads.Own);

    [GlobalCleanup]
    public void Stop() => _server.Dispose();

    private void Start(string contender, Threads expected)
    {
        _server = TestServer.Start(contender, services => services.AddTcpServer().Listen(0, _ => new ThreadProbe(), new() { Name = nameof(ThreadProbe) }));
        ThreadProbe.Require(expected, _server.Connect(nameof(ThreadProbe)));

        _clients = [.. Enumerable.Range(0, Clients).Select(index => new Client(_server.Connect().Socket, index))];
        Exchange(client => client.Write);
    }

    private void Round()
    {
        Exchange(client => client.Read);
        Exchange(client => client.Write);
    }

    private void Exchange(Func<Client, byte[]> request)
    {
        foreach (Client client in _clients)
            client.Stream.Write(request(client));
        foreach (Client client in _clients)
        {
            client.Stream.ReadExactly(_reply);
            if (!_reply.AsSpan().SequenceEqual(client.Reply))
                throw new InvalidDataException("The server's reply is wrong.");
        }
    }

    private sealed class Client
    {
        public Client(Socket socket, int seed)
        {
            var random = new Random(seed);
            byte[] key = new byte[KvFrame.MaxKeyBytes], value = new byte[KvFrame.MaxValueBytes], frame = new byte[KvFrame.MaxRequestBytes];
            random.NextBytes(key);
            random.NextBytes(value);
            Stream = new NetworkStream(socket);
            Read = frame[..KvFrame.FormatRead(frame, key)];
            Write = frame[..KvFrame.FormatWrite(frame, key, value)];
            Reply = frame[..KvFrame.FormatResponse(frame, value)];
        }

        public Stream Stream { get; }

        public byte[] Read { get; }

        public byte[] Write { get; }

        public byte[] Reply { get; }
    }
}
