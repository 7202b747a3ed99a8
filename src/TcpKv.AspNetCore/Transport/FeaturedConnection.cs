using System.Buffers;
using System.Collections;
using System.Net.Sockets;
using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Connections.Features;
using Microsoft.AspNetCore.Http.Features;

namespace TcpKv.AspNetCore.Transport;

/// <summary>
/// A connection that is its own feature collection, and most of its own features. <see cref="DefaultConnectionContext"/>
/// does that with a dictionary, which costs more than all the rest of an idle connection.
/// </summary>
internal abstract class FeaturedConnection : ConnectionContext, IFeatureCollection, IConnectionIdFeature, IConnectionItemsFeature,
    IConnectionTransportFeature, IConnectionLifetimeFeature, IConnectionEndPointFeature, IMemoryPoolFeature, IConnectionSocketFeature
{
    // As many as Kestrel adds to every connection.
    private const int UsualAddedFeatures = 4;
    private const int IdLength = 13;
    private const string IdDigits = "0123456789ABCDEFGHIJKLMNOPQRSTUV";

    private static readonly Type[] StandardFeatures =
    [
        typeof(IConnectionIdFeature), typeof(IConnectionItemsFeature), typeof(IConnectionTransportFeature),
        typeof(IConnectionLifetimeFeature), typeof(IConnectionEndPointFeature), typeof(IMemoryPoolFeature),
        typeof(IConnectionSocketFeature),
    ];

    // The ids begin at the time of the start, so that those in a log differ between runs.
    private static long _lastId = DateTime.UtcNow.Ticks;

    private KeyValuePair<Type, object?>[] _added = new KeyValuePair<Type, object?>[UsualAddedFeatures];
    private int _addedCount;
    private IDictionary<object, object?>? _items;

    public override string ConnectionId { get; set; } = string.Create(IdLength, Interlocked.Increment(ref _lastId), WriteId);

    public override IFeatureCollection Features => this;

    public override IDictionary<object, object?> Items
    {
        get => _items ??= new ConnectionItems();
        set => _items = value;
    }

    public abstract MemoryPool<byte> MemoryPool { get; }

    public abstract Socket Socket { get; }

    public bool IsReadOnly => false;

    public int Revision { get; private set; }

    public object? this[Type key]
    {
        get => IndexOf(key) is >= 0 and var index ? _added[index].Value : IsStandard(key) ? this : null;
        set
        {
            ArgumentNullException.ThrowIfNull(key);
            int index = IndexOf(key);
            if (index < 0 && _addedCount == _added.Length) Array.Resize(ref _added, 2 * _addedCount);
            _added[index < 0 ? _addedCount : index] = new(key, value);
            if (index < 0) _addedCount++;
            Revision++;
        }
    }

    public TFeature? Get<TFeature>() => (TFeature?)(this[typeof(TFeature)] ?? default(TFeature));

    public void Set<TFeature>(TFeature? instance) => this[typeof(TFeature)] = instance;

    public IEnumerator<KeyValuePair<Type, object>> GetEnumerator()
    {
        foreach (Type key in StandardFeatures.Union(_added.Take(_addedCount).Select(feature => feature.Key)))
        {
            if (this[key] is { } feature) yield return new(key, feature);
        }
    }

    IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

    // Kestrel's ids are in base 32 too.
    private static void WriteId(Span<char> text, long id)
    {
        for (int index = text.Length - 1; index >= 0; index--, id /= IdDigits.Length) text[index] = IdDigits[(int)(id % IdDigits.Length)];
    }

    // An HTTP request asks for several features that no connection has, so a miss must be quick. Comparing references is quicker than Equals.
    private static bool IsStandard(Type key)
    {
        foreach (Type standard in StandardFeatures)
        {
            if (ReferenceEquals(standard, key)) return true;
        }
        return false;
    }

    private int IndexOf(Type key)
    {
        for (int index = 0; index < _addedCount; index++)
        {
            if (ReferenceEquals(_added[index].Key, key)) return index;
        }
        return -1;
    }
}
