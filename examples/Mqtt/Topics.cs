namespace Mqtt;

/// <summary>Topics have levels, with <c>/</c> between. In a filter, <c>+</c> is any one level and <c>#</c> all the rest.</summary>
internal static class Topics
{
    public static bool IsName(string topic) => topic != "" && HasNoWildcard(topic);

    public static bool IsFilter(string filter)
    {
        string[] levels = filter.Split('/');
        return filter != ""
            && levels.All(level => level is "+" or "#" || HasNoWildcard(level))
            && !levels.SkipLast(1).Contains("#");
    }

    public static bool Matches(string filter, string topic)
    {
        // Topics such as $SYS must be asked for by name.
        if (topic[0] == '$' && filter[0] != '$') return false;

        MemoryExtensions.SpanSplitEnumerator<char> levels = topic.AsSpan().Split('/');
        foreach (Range range in filter.AsSpan().Split('/'))
        {
            ReadOnlySpan<char> wanted = filter.AsSpan(range);
            if (wanted is "#") return true;
            if (!levels.MoveNext()) return false;
            if (wanted is not "+" && !wanted.SequenceEqual(topic.AsSpan(levels.Current))) return false;
        }
        return !levels.MoveNext();
    }

    private static bool HasNoWildcard(string text) => !text.AsSpan().ContainsAny('+', '#');
}
